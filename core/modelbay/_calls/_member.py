"""What a route needs from each of its members."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Hashable, Sequence
from enum import IntEnum

from modelbay._values import Capabilities, Request, Result

from ._adapter import Adapter
from ._call import Call
from ._latency import UsualTimes
from ._policy import Policy


class Standing(IntEnum):
    """How likely a member is to answer a request now. Lower is better."""

    READY = 0
    #: Its circuit is open, and it is time for a trial call.
    HALF_OPEN = 1
    #: Its circuit is open, or it has already made way for another member in this call.
    OPEN = 2
    #: Its vendor has asked for a pause, which is not over.
    THROTTLED = 3
    #: It will refuse this request at once, without sending it.
    UNFIT = 4


class Member(ABC):
    """An endpoint, or a route or wrapper that leads to endpoints."""

    policy: Policy

    @property
    @abstractmethod
    def name(self) -> str:
        """Its name in the catalog."""

    @property
    @abstractmethod
    def capabilities(self) -> Capabilities:
        """What it can do. A route lacks only what all of its members lack."""

    @property
    @abstractmethod
    def endpoints(self) -> Sequence[Hashable]:
        """Every endpoint that a call to it may reach."""

    @property
    @abstractmethod
    def adapters(self) -> Sequence[Adapter]:
        """The adapters of those endpoints, in the order of the members."""

    @abstractmethod
    async def run(self, request: Request, call: Call) -> Result:
        """Answer `request`, or raise a `CallError`."""

    @abstractmethod
    def standing(self, request: Request, call: Call) -> Standing:
        """How likely it is to answer if it is asked now."""

    @abstractmethod
    def unanswered_trials(self) -> int:
        """How many trial calls in a row ended before it had either answered or failed."""

    @abstractmethod
    def usual_times(self, request: Request, call: Call) -> UsualTimes | None:
        """How long its recent answers of this kind took, or `None` if it has given none."""
