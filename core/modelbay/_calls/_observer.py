"""Records of finished calls, for the log and for observers."""

import logging
from collections.abc import Iterable
from typing import Literal

from modelbay._values import Attempt, FinishReason, Usage, Value, cost_of

from ._log import log


class CallRecord(Value, frozen=True, kw_only=True):
    """One call, or one turn of a live session. It holds no prompt, answer or secret.

    An attempt's `error` holds the vendor's message, which may quote the prompt.

    Attributes:
        name: The name that the caller asked for.
        model: The real name of the model that answered, or else was tried last.
        mode: `stream`, `live`, or else the operation, such as `generate`.
        response_model: That model as the vendor's reply names it.
        started: Seconds since the epoch.
        first_output: Seconds until a stream's first delta.
        usage: Of the attempt that answered. Failed attempts have their own.
    """

    name: str
    provider: str
    model: str
    mode: str
    outcome: Literal["ok", "failed", "cancelled"]
    started: float
    seconds: float
    attempts: tuple[Attempt, ...]
    first_output: float | None = None
    response_model: str | None = None
    finish_reason: FinishReason | None = None
    usage: Usage | None = None
    error_type: str | None = None
    owner: str | None = None
    tenant: str | None = None
    tags: dict[str, str] = {}

    @property
    def cost(self) -> float | None:
        """US dollars for all attempts, as `LlmResponse.cost` has it."""
        return cost_of(self.attempts)


class Observer:
    """Is told of each call when it ends, in the caller's context, on an event loop: be quick and thread-safe."""

    def on_call(self, record: CallRecord) -> None:
        """An exception from here is logged and fails no call."""

    def close(self) -> None:
        """Called when the registry closes."""


def publish(record: CallRecord, observers: Iterable[Observer]) -> None:
    if log.isEnabledFor(logging.INFO):
        usage = record.usage or Usage()
        log.info(
            "call name=%r provider=%s model=%r outcome=%s attempts=%d input_tokens=%s output_tokens=%s seconds=%.3f",
            record.name,
            record.provider,
            record.model,
            record.finish_reason or record.error_type or record.outcome,
            len(record.attempts),
            usage.input_tokens,
            usage.output_tokens,
            record.seconds,
        )
    for observer in observers:
        try:
            observer.on_call(record)
        except Exception:
            log.exception("the observer %s failed", type(observer).__name__)
