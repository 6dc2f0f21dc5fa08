"""What differs between operations. Routes, limits, timeouts and records are the same for all."""

from abc import ABC, abstractmethod
from typing import Generic, TypeVar

from ._adapter import Adapter
from ._call import Call

RequestT = TypeVar("RequestT")
ResultT = TypeVar("ResultT")


class Operation(ABC, Generic[RequestT, ResultT]):
    def prepare(self, adapter: Adapter, request: RequestT) -> RequestT:
        """The request with the entry's defaults."""
        return request

    @abstractmethod
    async def attempt(self, adapter: Adapter, request: RequestT, call: Call) -> ResultT:
        """Ask the adapter once, and check its result."""

    async def finish(self, request: RequestT, result: ResultT, call: Call) -> ResultT:
        """The front door's last step, for a result from an endpoint or a wrapper alike."""
        return result
