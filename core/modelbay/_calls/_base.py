"""The methods that callers use."""

from __future__ import annotations

from collections.abc import AsyncGenerator, AsyncIterator, Generator, Iterable
from contextlib import asynccontextmanager, suppress
from functools import cached_property
from time import time
from typing import Any, Self, Unpack

from modelbay._runtime import Runtime
from modelbay._values import (
    CallError,
    LiveConfig,
    LiveSession,
    LlmResponse,
    Prompt,
    RequestOptions,
    Settings,
    StreamEvent,
    as_request,
    unknown_option,
)

from . import _front_door
from ._adapter import Adapter, no_live_sessions
from ._attempts import record_answer, record_failure
from ._call import Call
from ._endpoint import Endpoint
from ._member import Member
from ._observer import Observer
from ._policy import Policy


class BaseLlm(Adapter):
    """A model: what `registry.get` returns, and what an adapter subclasses to implement `complete`.

    One instance serves any number of calls, threads and event loops at once.
    """

    def configure(self, policy: Policy, *, runtime: Runtime | None = None, observers: Iterable[Observer] = ()) -> Self:
        """Apply a catalog entry. The registry calls this once, straight after the build."""
        self.policy = policy
        self.observers = tuple(dict.fromkeys((*self.observers, *observers)))
        if runtime is not None:
            self.runtime = runtime
        for cached in ("capabilities", "_own_endpoint"):
            with suppress(AttributeError):
                delattr(self, cached)
        return self

    @property
    def primary(self) -> BaseLlm:
        """The adapter itself, or for a route its first. It is called without the entry's retries and limits."""
        return self

    def as_member(self) -> Member:
        """What runs the calls to this model. For an adapter, that is an endpoint without retries."""
        return self._own_endpoint

    @cached_property
    def _own_endpoint(self) -> Endpoint:
        return Endpoint(self)

    def generate(
        self, prompt: Prompt, *, timeout: float | None = None, **options: Unpack[RequestOptions]
    ) -> LlmResponse:
        """Answer `prompt`.

        Args:
            prompt: A string, messages, or an `LlmRequest`.
            timeout: Seconds for the whole call, with every wait, retry and fallback.
            options: Fields of `LlmRequest`, and `system` for a leading system message.

        Returns:
            The whole answer, also if it ended at a token limit or a safety stop.

        Raises:
            CallError: No model answered.
        """
        request, call = as_request(prompt, options), Call.begin(self.name, timeout)
        response: LlmResponse = self.runtime.run(_front_door.serve(self, self.as_member(), request, call))
        return response

    async def agenerate(
        self, prompt: Prompt, *, timeout: float | None = None, **options: Unpack[RequestOptions]
    ) -> LlmResponse:
        """`generate`, for async code."""
        request, call = as_request(prompt, options), Call.begin(self.name, timeout)
        response: LlmResponse = await _front_door.serve(self, self.as_member(), request, call)
        return response

    def stream(
        self, prompt: Prompt, *, timeout: float | None = None, **options: Unpack[RequestOptions]
    ) -> Generator[StreamEvent, None, None]:
        """`generate`, as deltas while they arrive and then the `LlmResponse`. Leaving early closes the connection."""
        # The request is made now: a generator would read the caller's list only when it is first iterated.
        return _front_door.stream(self, self.as_member(), as_request(prompt, options), timeout)

    def astream(
        self, prompt: Prompt, *, timeout: float | None = None, **options: Unpack[RequestOptions]
    ) -> AsyncGenerator[StreamEvent, None]:
        """`stream`, for async code."""
        return _front_door.astream(self, self.as_member(), as_request(prompt, options), timeout)

    @asynccontextmanager
    async def connect(self, config: LiveConfig | None = None, **options: Any) -> AsyncIterator[LiveSession]:
        """Open a live session with the `primary` model. The keywords are the fields of `LiveConfig`."""
        known = set(LiveConfig.__struct_fields__)
        if not options.keys() <= known:
            raise unknown_option(options, known)
        adapter = self.primary
        if adapter.capabilities.live is False:
            raise no_live_sessions(adapter)
        started = time()

        def on_turn(outcome: LlmResponse | CallError) -> None:
            nonlocal started
            call = Call(self.name)
            if isinstance(outcome, CallError):
                record_failure(adapter, call, started, adapter.clean(outcome))
            else:
                record_answer(adapter, call, started, outcome)
            _front_door.publish_call(self, call, "live", started, outcome)
            started = time()

        config = (config or LiveConfig()).replace(**options).with_defaults(adapter.policy.settings or Settings())
        async with adapter.open_live(config) as session:
            session.on_turn = on_turn
            yield session
