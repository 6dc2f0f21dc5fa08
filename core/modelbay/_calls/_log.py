"""Warnings that an outage cannot turn into a flood."""

import logging
import math

from modelbay._runtime import now

log = logging.getLogger("modelbay")

_QUIET_SECONDS = 10.0


class RateLimitedLog:
    """Writes each message at most once in ten seconds, and then says how many it left out."""

    def __init__(self) -> None:
        self._written_at: dict[str, float] = {}
        self._left_out: dict[str, int] = {}

    def warning(self, message: str, *arguments: object) -> None:
        at = now()
        if at - self._written_at.get(message, -math.inf) < _QUIET_SECONDS:
            self._left_out[message] = self._left_out.get(message, 0) + 1
            return
        self._written_at[message] = at
        left_out = self._left_out.pop(message, 0)
        if left_out:
            log.warning(message + " (and %d more since the last such line)", *arguments, left_out)
        else:
            log.warning(message, *arguments)
