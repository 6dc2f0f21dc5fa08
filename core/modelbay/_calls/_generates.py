"""The methods of a model that generate, with the overloads that give `value` the type of `output`."""

from __future__ import annotations

from collections.abc import AsyncGenerator, Coroutine, Generator
from functools import cached_property
from typing import Any, TypeVar, Unpack, overload

from modelbay._values import (
    Delta,
    LlmResponse,
    OptionsButOutput,
    Prompt,
    Request,
    RequestOptions,
    Result,
    StreamEvent,
    as_request,
)

from . import _front_door
from ._adapter import Adapter
from ._call import Call
from ._endpoint import Endpoint
from ._member import Member
from ._tags import Tags

T = TypeVar("T")


class _Keywords(OptionsButOutput, total=False):
    timeout: float | None
    tags: Tags | None


class Generates(Adapter):
    """The half of `BaseLlm` that has `generate` and `stream`."""

    def as_member(self) -> Member:
        """What runs the calls to this model. For an adapter, that is an endpoint without retries."""
        return self._own_endpoint

    @cached_property
    def _own_endpoint(self) -> Endpoint:
        return Endpoint(self)

    def _serve(self, request: Request, timeout: float | None, tags: Tags | None) -> Coroutine[Any, Any, Result]:
        return _front_door.serve(self, self.as_member(), request, Call.begin(self.name, timeout, tags))

    @overload
    def generate(self, prompt: Prompt, *, output: type[T], **options: Unpack[_Keywords]) -> LlmResponse[T]: ...

    @overload
    def generate(self, prompt: Prompt, *, output: Any = None, **options: Unpack[_Keywords]) -> LlmResponse: ...

    def generate(
        self,
        prompt: Prompt,
        *,
        timeout: float | None = None,
        tags: Tags | None = None,
        **options: Unpack[RequestOptions],
    ) -> LlmResponse:
        """Answer `prompt`.

        Args:
            prompt: A string, an `LlmRequest`, or messages: `Message` objects or chat-completions dicts.
            timeout: Seconds for the whole call, with every wait, retry and fallback.
            tags: Labels for observers and wrappers, such as `{"customer": "c-17"}`. No vendor sees them.
            options: Fields of `LlmRequest`, and `system` for a leading system message.

        Returns:
            The whole answer, also if it ended at a token limit or a safety stop.

        Raises:
            CallError: No model answered.
        """
        response: LlmResponse = self.runtime.run(self._serve(as_request(prompt, options), timeout, tags))
        return response

    @overload
    async def agenerate(self, prompt: Prompt, *, output: type[T], **options: Unpack[_Keywords]) -> LlmResponse[T]: ...

    @overload
    async def agenerate(self, prompt: Prompt, *, output: Any = None, **options: Unpack[_Keywords]) -> LlmResponse: ...

    async def agenerate(
        self,
        prompt: Prompt,
        *,
        timeout: float | None = None,
        tags: Tags | None = None,
        **options: Unpack[RequestOptions],
    ) -> LlmResponse:
        """`generate`, for async code."""
        response: LlmResponse = await self._serve(as_request(prompt, options), timeout, tags)
        return response

    @overload
    def stream(
        self, prompt: Prompt, *, output: type[T], **options: Unpack[_Keywords]
    ) -> Generator[Delta | LlmResponse[T], None, None]: ...

    @overload
    def stream(
        self, prompt: Prompt, *, output: Any = None, **options: Unpack[_Keywords]
    ) -> Generator[Delta | LlmResponse, None, None]: ...

    def stream(
        self,
        prompt: Prompt,
        *,
        timeout: float | None = None,
        tags: Tags | None = None,
        **options: Unpack[RequestOptions],
    ) -> Generator[StreamEvent, None, None]:
        """Answer `prompt` piece by piece. The arguments are those of `generate`.

        Returns:
            The deltas as they arrive, and last the whole `LlmResponse`. The call starts with the iteration, and
            leaving that early closes the connection.

        Raises:
            CallError: During the iteration. Its `partial` has what had arrived.
        """
        # The request is made now: a generator would read the caller's list only when it is first iterated.
        return _front_door.stream(self, self.as_member(), as_request(prompt, options), timeout, tags)

    @overload
    def astream(
        self, prompt: Prompt, *, output: type[T], **options: Unpack[_Keywords]
    ) -> AsyncGenerator[Delta | LlmResponse[T], None]: ...

    @overload
    def astream(
        self, prompt: Prompt, *, output: Any = None, **options: Unpack[_Keywords]
    ) -> AsyncGenerator[Delta | LlmResponse, None]: ...

    def astream(
        self,
        prompt: Prompt,
        *,
        timeout: float | None = None,
        tags: Tags | None = None,
        **options: Unpack[RequestOptions],
    ) -> AsyncGenerator[StreamEvent, None]:
        """`stream`, for async code."""
        return _front_door.astream(self, self.as_member(), as_request(prompt, options), timeout, tags)
