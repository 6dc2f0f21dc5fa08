"""What differs between operations. Routes, limits, timeouts and records are the same for all."""

from abc import ABC, abstractmethod
from typing import Any, Generic, TypeVar

from modelbay._values import CallError

from ._adapter import Adapter
from ._call import Call
from ._member import Member

RequestT = TypeVar("RequestT", bound=Any)
ResultT = TypeVar("ResultT")


class Operation(ABC, Generic[RequestT, ResultT]):
    async def run(self, member: Member, request: RequestT, call: Call) -> ResultT:
        """The front door's step: pass the request on, and finish the result, be it an endpoint's or a wrapper's."""
        result: ResultT = await member.run(request, call)
        return result

    def obstacle(self, adapter: Adapter, request: RequestT) -> str | None:
        """Why this model must not answer, if there is a reason besides its capabilities."""
        return None

    def prepare(self, adapter: Adapter, request: RequestT) -> RequestT:
        """The request with the entry's defaults."""
        return request

    @abstractmethod
    async def attempt(self, adapter: Adapter, request: RequestT, call: Call) -> ResultT:
        """Ask the adapter once, and check its result."""

    def for_retry(self, request: RequestT, error: CallError) -> RequestT:
        """What to send in place of `request` after `error`."""
        return request
