"""A catalog model, as ADK expects one."""

from __future__ import annotations

from collections.abc import AsyncGenerator
from contextlib import AbstractAsyncContextManager, aclosing
from typing import TYPE_CHECKING, Self

from google.adk.models import BaseLlm as AdkLlm
from google.adk.models import LlmCapabilities
from google.adk.models.llm_request import LlmRequest as AdkRequest
from google.adk.models.llm_response import LlmResponse as AdkResponse
from pydantic import PrivateAttr

from modelbay._calls import BaseLlm
from modelbay._values import CallError, LlmResponse, ReasoningDelta, TextDelta, UsageError

from ._requests import hides_thoughts, request_of, timeout_of
from ._responses import Fragments, response_of

if TYPE_CHECKING:
    from google.adk.models.base_llm_connection import BaseLlmConnection


class CatalogLlm(AdkLlm):
    """One model for an agent, with its retries and routes: `LlmAgent(model=CatalogLlm(registry.get("fast")))`.

    Args:
        llm: The model that all calls go through.
        model: The name that ADK sees, and turns features on by. By default it is the vendor's name for the model,
            or for a route's first member.

    Raises:
        UsageError: `llm` is no model.
    """

    _llm: BaseLlm = PrivateAttr()

    def __init__(self, llm: BaseLlm, *, model: str | None = None) -> None:
        if not isinstance(llm, BaseLlm):
            raise UsageError(f"CatalogLlm takes a model, such as registry.get('fast'), not {type(llm).__name__}")
        super().__init__(model=model or llm.primary.model)
        self._llm = llm

    @property
    def capabilities(self) -> LlmCapabilities:
        # ADK then asks for the final answer through a tool, which works with any model that has tools.
        return LlmCapabilities(output_schema_and_tools=False)

    async def generate_content_async(
        self, llm_request: AdkRequest, stream: bool = False
    ) -> AsyncGenerator[AdkResponse, None]:
        """Yields the whole turn. With `stream`, partial responses come before it.

        Raises:
            CallError: The call failed, or `llm_request` has a field that modelbay cannot send.
        """
        llm = self._model_for(llm_request)
        self._maybe_append_user_content(llm_request)
        request, timeout = request_of(llm_request, llm), timeout_of(llm_request.config)
        hide_thoughts = hides_thoughts(llm_request.config)
        try:
            if not stream:
                yield response_of(await llm.agenerate(request, timeout=timeout), hide_thoughts)
                return
            fragments = Fragments()
            async with aclosing(llm.astream(request, timeout=timeout)) as events:
                async for event in events:
                    if type(event) is TextDelta:
                        yield fragments.text(event.text)
                    elif type(event) is ReasoningDelta and not hide_thoughts:
                        yield fragments.thought(event.text)
                    elif type(event) is LlmResponse:
                        yield response_of(event, hide_thoughts)
        except CallError as error:
            vars(error)["status_code"] = error.status  # where ADK's FallbackModel looks
            raise

    def connect(self, llm_request: AdkRequest) -> AbstractAsyncContextManager[BaseLlmConnection]:
        """A live session with the settings of `llm_request`. Entering it fails as `generate_content_async` does."""
        from ._live import connect

        return connect(self._model_for(llm_request), llm_request)

    def __deepcopy__(self, memo: object = None) -> Self:
        return self.__copy__()  # the model behind it is shared, with its connections and limits

    def _model_for(self, request: AdkRequest) -> BaseLlm:
        """A callback may switch models by setting the request's."""
        if not request.model or request.model in (self.model, self._llm.name):
            return self._llm
        return self._model_named(request.model)

    def _model_named(self, name: str) -> BaseLlm:
        raise UsageError(
            f"the request asks for {name!r}, but this instance is {self._llm.name!r}. "
            "To switch models by name, call modelbay.adk.install and give the agent a name"
        )
