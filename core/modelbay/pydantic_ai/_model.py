"""A catalog model, as pydantic-ai expects one."""

from collections.abc import AsyncGenerator
from contextlib import asynccontextmanager
from typing import Any

from pydantic_ai.messages import ModelMessage, ModelResponse
from pydantic_ai.models import Model, ModelRequestParameters, StreamedResponse, check_allow_model_requests
from pydantic_ai.native_tools import AbstractNativeTool, CodeExecutionTool, WebSearchTool
from pydantic_ai.profiles import DEFAULT_PROFILE, ModelProfile
from pydantic_ai.settings import ModelSettings
from pydantic_ai.usage import RequestUsage

from modelbay._calls import BaseLlm, Endpoint, Member
from modelbay._routing import Route
from modelbay._values import CallError, CapabilityError, Json, LlmRequest, Settings, UsageError

from ._errors import invalid_answer, raise_for_host
from ._history import history_of
from ._requests import call_options, request_of
from ._responses import response_of
from ._state import PROVIDER
from ._stream import CatalogStream

# pydantic-ai drops the settings that a profile lacks. These are passed on, and a model that cannot take one says so.
_PROFILE = DEFAULT_PROFILE | ModelProfile(
    supports_json_schema_output=True,
    supports_thinking=True,
    supports_cache=True,
    supports_auto_cache=True,
    supported_cache_retentions=("5m", "1h"),
)


class CatalogModel(Model):
    """One model for an agent, with its retries and routes: `Agent(CatalogModel(registry.get("fast")))`.

    Args:
        llm: The model to call. One from a registry follows each reload.
        settings: Defaults for each request. `CatalogModelSettings` has the keys.
        profile: Changes to what pydantic-ai is told of the model, such as its `context_window`.

    Raises:
        UsageError: `llm` is no model.
    """

    def __init__(
        self, llm: BaseLlm, *, settings: ModelSettings | None = None, profile: ModelProfile | None = None
    ) -> None:
        if not isinstance(llm, BaseLlm):
            raise UsageError(f"CatalogModel takes a model, such as registry.get('fast'), not {type(llm).__name__}")
        super().__init__(settings=settings, profile=profile)
        self.llm = llm
        self._fixed_profile = _PROFILE | (profile or {})

    @property
    def model_name(self) -> str:
        """The catalog's name. A response has the name of the model that answered."""
        return self.llm.name

    @property
    def model_id(self) -> str:
        """The catalog's name too, so that `CatalogResolver` finds a model again by its id."""
        return self.llm.name

    @property
    def system(self) -> str:
        return PROVIDER

    @property
    def profile(self) -> ModelProfile:
        """Read anew each time, since a reload may change what the model can do."""
        return self._fixed_profile | ModelProfile(supported_native_tools=_native_tools(self.llm))

    @classmethod
    def supported_native_tools(cls) -> frozenset[type[AbstractNativeTool]]:
        return frozenset({WebSearchTool, CodeExecutionTool})

    async def request(
        self,
        messages: list[ModelMessage],
        model_settings: ModelSettings | None,
        model_request_parameters: ModelRequestParameters,
    ) -> ModelResponse:
        """The whole answer to `messages`. The arguments are pydantic-ai's.

        Raises:
            ModelAPIError: The call failed, and another model may be tried. Its `__cause__` is the `CallError`.
            CallError: The request must go to no other model, as after a refused prompt or a spent budget.
            UserError: A setting or a part cannot be honoured.
        """
        request, options, _ = self._translate(messages, model_settings, model_request_parameters)
        try:
            response = await self.llm.agenerate(request, **options)
        except CallError as error:
            response = invalid_answer(error) or raise_for_host(error, self.model_name)
        return response_of(response)

    @asynccontextmanager
    async def request_stream(
        self,
        messages: list[ModelMessage],
        model_settings: ModelSettings | None,
        model_request_parameters: ModelRequestParameters,
        run_context: Any = None,
    ) -> AsyncGenerator[StreamedResponse, None]:
        """`request` as a stream, with the same errors. Leaving the block closes the connection."""
        request, options, parameters = self._translate(messages, model_settings, model_request_parameters)
        stream = CatalogStream(parameters, self.model_name, self.llm.astream(request, **options))
        try:
            await stream.start()
            yield stream
        finally:
            await stream.close_stream()

    async def count_tokens(
        self,
        messages: list[ModelMessage],
        model_settings: ModelSettings | None,
        model_request_parameters: ModelRequestParameters,
    ) -> RequestUsage:
        """The input tokens of the request, as the vendor counts them.

        Raises:
            NotImplementedError: The vendor cannot count them. Other errors are those of `request`.
        """
        request, options, _ = self._translate(messages, model_settings, model_request_parameters)
        try:
            return RequestUsage(input_tokens=await self.llm.acount_tokens(request, **options))
        except CapabilityError as error:
            raise NotImplementedError(str(error)) from error
        except CallError as error:
            raise_for_host(error, self.model_name)

    def __repr__(self) -> str:
        return f"CatalogModel({self.llm.name!r})"

    def _translate(
        self, messages: list[ModelMessage], model_settings: ModelSettings | None, parameters: ModelRequestParameters
    ) -> tuple[LlmRequest, Json, ModelRequestParameters]:
        check_allow_model_requests()
        model_settings, parameters = self.prepare_request(model_settings, parameters)
        settings: Json = dict(model_settings or {})
        instructions = [part.content for part in self._get_instruction_parts(messages, parameters) or ()]
        request = request_of(history_of(messages), instructions, settings, parameters)
        if request.tools and request.tool_choice is None and not parameters.allow_text_output:
            # Only a tool call ends this run. Where none can be forced, the agent asks again after a text answer.
            may_force = self.profile.get("supports_forced_tool_choice") and not request.vendor_tools
            if may_force and _can_be_forced(self.llm.as_member(), _thinks(request)):
                request = request.replace(tool_choice="required")
        return request, call_options(settings), parameters


def _native_tools(llm: BaseLlm) -> frozenset[type[AbstractNativeTool]]:
    """Those that some model behind `llm` has. For the others, an agent uses its local tools."""
    capabilities = llm.capabilities
    tools: set[type[AbstractNativeTool]] = set()
    if capabilities.web_search:
        tools.add(WebSearchTool)
    if capabilities.code_execution:
        tools.add(CodeExecutionTool)
    return frozenset(tools)


def _can_be_forced(member: Member, thinks: bool) -> bool:
    """Whether every model behind `member` takes `tool_choice="required"`, so that a route loses none of them."""
    thinks = thinks or _thinks(member.policy.settings)
    if isinstance(member, Route):
        return all(_can_be_forced(inner, thinks) for inner in member.members)
    # A model whose profile has `forced_tools`, such as Claude, refuses a forced call while it is thinking.
    if isinstance(member, Endpoint) and hasattr(member.adapter.profile, "forced_tools"):
        return member.adapter.profile.forced_tools is not False and not thinks
    return True


def _thinks(settings: Settings | None) -> bool:
    return settings is not None and bool(settings.reasoning_budget or settings.reasoning_effort not in (None, "none"))
