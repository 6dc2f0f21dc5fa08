"""The methods that callers use."""

from __future__ import annotations

from collections.abc import AsyncIterator, Iterable
from contextlib import AsyncExitStack, asynccontextmanager
from time import time
from typing import Any, Self, Unpack, cast

from modelbay._runtime import Runtime, now
from modelbay._values import (
    CallError,
    CountRequest,
    Embeddings,
    EmbedRequest,
    LiveConfig,
    LiveSession,
    LlmResponse,
    Prompt,
    Purpose,
    Ranking,
    RequestOptions,
    RerankRequest,
    Settings,
    TokenCount,
    as_request,
    unknown_option,
)

from . import _front_door
from ._adapter import no_live_sessions
from ._attempts import record_answer, record_failure
from ._call import Call
from ._generates import Generates
from ._observer import Observer
from ._policy import Policy
from ._tags import Tags


class BaseLlm(Generates):
    """A model: what `registry.get` returns, and what an adapter subclasses to implement `complete`.

    One instance serves any number of calls, threads and event loops at once.
    """

    def configure(self, policy: Policy, *, runtime: Runtime | None = None, observers: Iterable[Observer] = ()) -> Self:
        """Apply a catalog entry. The registry calls this once, straight after the build."""
        self.policy = policy
        for cached in ("profile", "capabilities", "_own_endpoint"):
            vars(self).pop(cached, None)
        if observers:
            self.observers = tuple(dict.fromkeys((*self.observers, *observers)))
        if runtime is not None:
            self.runtime = runtime
        return self

    @property
    def primary(self) -> BaseLlm:
        """The adapter itself, or for a route its first. It is called without the entry's retries and limits."""
        return self

    def embed(
        self,
        texts: str | Iterable[str],
        *,
        purpose: Purpose | None = None,
        dimensions: int | None = None,
        truncate: bool = False,
        space: str | None = None,
        timeout: float | None = None,
        tags: Tags | None = None,
    ) -> Embeddings:
        """A vector for each of any number of texts, in their order.

        Args:
            purpose: `query` for what is searched with, and `document` or nothing for what is searched.
            dimensions: Shorten the vectors to so many. They are normalised again.
            truncate: Cut a text that is too long for the model, instead of failing.
            space: Embed only in this vector space, such as that of an index. By default, the first member's.
            timeout: Seconds for all batches together.
            tags: As for `generate`.

        Raises:
            CallError: Its `failed_inputs` got no vector, and its `partial` has the vectors of the others.
        """
        request = EmbedRequest(cast(tuple[str, ...], texts), purpose, dimensions, truncate, space)
        result: Embeddings = self.runtime.run(self._serve(request, timeout, tags))
        return result

    async def aembed(
        self,
        texts: str | Iterable[str],
        *,
        purpose: Purpose | None = None,
        dimensions: int | None = None,
        truncate: bool = False,
        space: str | None = None,
        timeout: float | None = None,
        tags: Tags | None = None,
    ) -> Embeddings:
        """`embed`, for async code."""
        request = EmbedRequest(cast(tuple[str, ...], texts), purpose, dimensions, truncate, space)
        result: Embeddings = await self._serve(request, timeout, tags)
        return result

    def rerank(
        self,
        query: str,
        documents: Iterable[str],
        *,
        top_n: int | None = None,
        timeout: float | None = None,
        tags: Tags | None = None,
    ) -> Ranking:
        """Put documents in order by how well each answers `query`.

        Args:
            top_n: How many of the best to return. By default, all.
            timeout: As for `generate`, and so are `tags`.

        Returns:
            Its `results` are the best first, each with the document's `index` and its `score`.

        Raises:
            CallError: No model answered.
        """
        request = RerankRequest(query, cast(tuple[str, ...], documents), top_n)
        ranking: Ranking = self.runtime.run(self._serve(request, timeout, tags))
        return ranking

    async def arerank(
        self,
        query: str,
        documents: Iterable[str],
        *,
        top_n: int | None = None,
        timeout: float | None = None,
        tags: Tags | None = None,
    ) -> Ranking:
        """`rerank`, for async code."""
        request = RerankRequest(query, cast(tuple[str, ...], documents), top_n)
        ranking: Ranking = await self._serve(request, timeout, tags)
        return ranking

    def count_tokens(
        self,
        prompt: Prompt,
        *,
        timeout: float | None = None,
        tags: Tags | None = None,
        **options: Unpack[RequestOptions],
    ) -> int:
        """The input tokens that `generate` would use with these arguments, as the vendor counts them.

        Raises:
            CapabilityError: The vendor has no way to count. There is no guess in its place.
        """
        count: TokenCount = self.runtime.run(self._serve(CountRequest(as_request(prompt, options)), timeout, tags))
        return count.tokens

    async def acount_tokens(
        self,
        prompt: Prompt,
        *,
        timeout: float | None = None,
        tags: Tags | None = None,
        **options: Unpack[RequestOptions],
    ) -> int:
        """`count_tokens`, for async code."""
        count: TokenCount = await self._serve(CountRequest(as_request(prompt, options)), timeout, tags)
        return count.tokens

    @asynccontextmanager
    async def connect(
        self, config: LiveConfig | None = None, *, tags: Tags | None = None, **options: Any
    ) -> AsyncIterator[LiveSession]:
        """Open a live session with the `primary` model, for `async with`.

        Args:
            config: How to open it.
            tags: Labels for the record of each turn.
            options: Fields of `LiveConfig`, which override those of `config`.

        Raises:
            CapabilityError: The model has no live sessions. Any other `CallError` means that opening failed.
        """
        known = set(LiveConfig.__struct_fields__)
        if not options.keys() <= known:
            raise unknown_option(options, known)
        adapter = self.primary
        if adapter.capabilities.live is False:
            raise no_live_sessions(adapter)
        began = now()
        session_call = Call.begin(self.name, None, tags)

        def on_turn(outcome: LlmResponse | CallError) -> None:
            nonlocal began
            started = time() - (now() - began)
            call = session_call.derive(attempts=[])
            if isinstance(outcome, CallError):
                record_failure(adapter, call, started, adapter.clean(outcome))
            else:
                record_answer(adapter, call, started, outcome)
            _front_door.publish_call(self, call, "live", began, outcome)
            began = now()

        config = (config or LiveConfig()).replace(**options).with_defaults(adapter.policy.settings or Settings())
        async with AsyncExitStack() as stack:
            try:
                session = await stack.enter_async_context(adapter.open_live(config))
            except CallError as error:
                adapter.clean(error)
                raise error from None  # a bare `raise` would bring back the frames that were just dropped
            session.on_turn = on_turn
            yield session
