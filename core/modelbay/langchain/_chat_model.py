"""A catalog model, as LangChain expects one."""

import builtins
import os
from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from contextlib import aclosing, closing
from typing import Any, Literal, Self, cast

from langchain_core.callbacks import AsyncCallbackManagerForLLMRun, CallbackManagerForLLMRun
from langchain_core.language_models import BaseChatModel, LangSmithParams, LanguageModelInput, ModelProfile
from langchain_core.messages import AIMessage, AIMessageChunk, BaseMessage
from langchain_core.outputs import ChatGenerationChunk, ChatResult, LLMResult
from langchain_core.runnables import Runnable, RunnableBinding, RunnableConfig, ensure_config
from pydantic import Field, StrictInt

from modelbay._calls import BaseLlm
from modelbay._registry import LlmRegistry, load
from modelbay._values import InvalidOutputError, Json, Settings, UsageError, unknown_option

from ._errors import SafeFallbacks, host_errors, is_retryable
from ._requests import declared, prompt_of, tool_choice_of, tools_of
from ._responses import PROVIDER, chunks_of, last_chunk, result_of
from ._structured import structured

_TAGS = "modelbay_tags"
#: LangChain has a `cache` of its own.
_SETTINGS = (*(name for name in Settings.__struct_fields__ if name != "cache"), "prompt_cache", "timeout")
_PROFILE_KEYS = {
    "tools": "tool_calling",
    "structured_output": "structured_output",
    "image": "image_inputs",
    "audio": "audio_inputs",
    "video": "video_inputs",
    "pdf": "pdf_inputs",
    "reasoning": "reasoning_output",
    "sampling": "temperature",
}


class _Binding(SafeFallbacks, RunnableBinding[LanguageModelInput, AIMessage]):
    @classmethod
    def lc_id(cls) -> list[str]:
        return RunnableBinding.lc_id()


class CatalogChatModel(SafeFallbacks, BaseChatModel):
    """A chat model with the entry's retries, routes, limits and budgets: `CatalogChatModel(registry.get("fast"))`.

    Args:
        llm: A model, or its name in `registry`.
        registry: A registry, or a catalog's path to load one from. With it, a call may pass another name as `model`.
        fields: The settings of `generate` with `cache` as `prompt_cache`, `timeout`, `modelbay_tags`, and
            LangChain's own fields.

    Raises:
        UsageError: `llm` is no model, or a field is unknown.
        UnknownModelError: `registry` has no such name.
    """

    llm: BaseLlm = Field(exclude=True)
    registry: LlmRegistry | None = Field(default=None, exclude=True, repr=False)
    modelbay_tags: dict[str, str] | None = None
    streaming: bool | None = None
    timeout: float | None = None
    max_tokens: int | None = None
    temperature: float | None = None
    top_p: float | None = None
    top_k: int | None = None
    seed: int | None = None
    presence_penalty: float | None = None
    frequency_penalty: float | None = None
    stop: list[str] | None = None
    reasoning_effort: str | None = None
    reasoning_budget: int | None = None
    parallel_tool_calls: bool | None = None
    logprobs: StrictInt | None = None
    citations: bool | None = None
    prompt_cache: Literal["short", "long"] | None = None
    cache_key: str | None = None
    extra: dict[str, Json] | None = None

    def __init__(
        self, llm: BaseLlm | str, *, registry: LlmRegistry | str | os.PathLike[str] | None = None, **fields: Any
    ) -> None:
        fields.pop("_serialized", None)  # `configurable_fields` passes all that an instance holds
        known = type(self).model_fields.keys()
        if not fields.keys() <= known:
            problem = unknown_option(fields, known).message
            raise UsageError(f"{problem} Keys, addresses and retries belong in the catalog.")
        if isinstance(registry, str | os.PathLike):
            registry = load(registry)
        if isinstance(llm, str) and registry is not None:
            llm = registry.get(llm)
        if not isinstance(llm, BaseLlm):
            raise UsageError(
                "CatalogChatModel takes a model, such as registry.get('fast'), or a name and a `registry`, "
                f"not {type(llm).__name__} alone"
            )
        super().__init__(**{"llm": llm, "registry": registry, **fields})

    @property
    def model_name(self) -> str:
        """The vendor's name for the model, by which LangChain turns features on. A route gives its first member's."""
        return self.llm.primary.model

    def bind(self, **kwargs: Any) -> _Binding:  # type: ignore[override]  # the base names a private class
        """A runnable that passes `kwargs` to each call, and has the same `with_fallbacks` as the model."""
        return _Binding(bound=self, kwargs=kwargs, config={})

    def bind_tools(
        self, tools: Sequence[Any], *, tool_choice: Any = None, strict: bool | None = None, **kwargs: Any
    ) -> Runnable[LanguageModelInput, AIMessage]:
        """A runnable that offers tools in each call.

        Args:
            tools: Any that LangChain takes, a `modelbay.Tool`, `WebSearch` or `CodeExecution`.
            tool_choice: `auto`, `none`, `any` (or `required`), or a tool's name.
            strict: Ask the vendor to enforce the tools' schemas.
            kwargs: Settings, as for `bind`.
        """
        return self.bind(tools=[declared(tool, strict) for tool in tools], tool_choice=tool_choice, **kwargs)

    def with_structured_output(
        self,
        schema: Json | type | None = None,
        *,
        method: Literal["json_schema", "function_calling", "json_mode"] | None = None,
        strict: bool | None = None,
        include_raw: bool = False,
        **kwargs: Any,
    ) -> Runnable[LanguageModelInput, Any]:
        """A runnable that gives an instance of a pydantic `schema`, and plain data for any other.

        Args:
            schema: A pydantic model, a TypedDict or a JSON Schema. Only `json_mode` can do without one.
            method: By default `json_schema`, or `function_calling` for a model that is known to lack that.
            strict: Ask the vendor to enforce the schema.
            include_raw: Give a dict of `raw`, `parsed` and `parsing_error`, also for an answer that does not fit.
            kwargs: Settings, as for `bind`.

        Raises:
            UsageError: The method is unknown, or needs a schema.
        """
        default = "function_calling" if self.llm.capabilities.structured_output is False else "json_schema"
        return structured(self, schema, method or default, strict, include_raw, kwargs)

    def with_retry(
        self, *, retry_if_exception_type: Any = is_retryable, **kwargs: Any
    ) -> Runnable[LanguageModelInput, AIMessage]:
        """A runnable that tries again once the entry's own retries are spent.

        Args:
            retry_if_exception_type: By default, only errors that are `retryable`.
            kwargs: The other arguments of LangChain's `with_retry`.
        """
        return super().with_retry(retry_if_exception_type=retry_if_exception_type, **kwargs)

    def get_num_tokens_from_messages(self, messages: list[BaseMessage], tools: Sequence[Any] | None = None) -> int:
        """The input tokens of `messages` and `tools`, as the vendor counts them.

        Raises:
            CapabilityError: The vendor cannot count tokens. Any other `CallError` means that the request failed.
        """
        if not messages:
            return 0
        with host_errors():
            offered = tools_of(declared(tool, None) for tool in tools or ())
            return self.llm.count_tokens(
                prompt_of(messages), tools=offered, timeout=self.timeout, tags=self.modelbay_tags
            )

    # LangChain does not always give `_stream` the run's metadata. So the next four methods copy the tags in that
    # metadata into a keyword.

    def generate(self, *args: Any, **kwargs: Any) -> LLMResult:
        return super().generate(*args, **_with_tags(kwargs.get("metadata"), kwargs))

    async def agenerate(self, *args: Any, **kwargs: Any) -> LLMResult:
        return await super().agenerate(*args, **_with_tags(kwargs.get("metadata"), kwargs))

    def stream(
        self, input: LanguageModelInput, config: RunnableConfig | None = None, **kwargs: Any
    ) -> Iterator[AIMessageChunk]:
        return super().stream(input, config, **_with_tags(ensure_config(config).get("metadata"), kwargs))

    def astream(
        self, input: LanguageModelInput, config: RunnableConfig | None = None, **kwargs: Any
    ) -> AsyncIterator[AIMessageChunk]:
        return super().astream(input, config, **_with_tags(ensure_config(config).get("metadata"), kwargs))

    def _generate(
        self,
        messages: list[BaseMessage],
        stop: list[str] | None = None,
        run_manager: CallbackManagerForLLMRun | None = None,
        keep_invalid_output: bool = False,
        **kwargs: Any,
    ) -> ChatResult:
        with host_errors():
            llm, options = self._prepare(messages, stop, run_manager, kwargs)
            try:
                return result_of(llm.generate(**options))
            except InvalidOutputError as error:
                if not (keep_invalid_output and error.partial):
                    raise
                return result_of(error.partial, invalid_output=error.message)

    async def _agenerate(
        self,
        messages: list[BaseMessage],
        stop: list[str] | None = None,
        run_manager: AsyncCallbackManagerForLLMRun | None = None,
        keep_invalid_output: bool = False,
        **kwargs: Any,
    ) -> ChatResult:
        with host_errors():
            llm, options = self._prepare(messages, stop, run_manager, kwargs)
            try:
                return result_of(await llm.agenerate(**options))
            except InvalidOutputError as error:
                if not (keep_invalid_output and error.partial):
                    raise
                return result_of(error.partial, invalid_output=error.message)

    def _stream(
        self,
        messages: list[BaseMessage],
        stop: list[str] | None = None,
        run_manager: CallbackManagerForLLMRun | None = None,
        keep_invalid_output: bool = False,
        **kwargs: Any,
    ) -> Iterator[ChatGenerationChunk]:
        with host_errors():
            llm, options = self._prepare(messages, stop, run_manager, kwargs)
            try:
                with closing(llm.stream(**options)) as events:
                    for event in events:
                        yield from chunks_of(event)
            except InvalidOutputError as error:
                if not (keep_invalid_output and error.partial):
                    raise
                yield last_chunk(error.partial, invalid_output=error.message)

    async def _astream(
        self,
        messages: list[BaseMessage],
        stop: list[str] | None = None,
        run_manager: AsyncCallbackManagerForLLMRun | None = None,
        keep_invalid_output: bool = False,
        **kwargs: Any,
    ) -> AsyncIterator[ChatGenerationChunk]:
        with host_errors():
            llm, options = self._prepare(messages, stop, run_manager, kwargs)
            try:
                async with aclosing(llm.astream(**options)) as events:
                    async for event in events:
                        for chunk in chunks_of(event):
                            yield chunk
            except InvalidOutputError as error:
                if not (keep_invalid_output and error.partial):
                    raise
                yield last_chunk(error.partial, invalid_output=error.message)

    def _prepare(
        self, messages: list[BaseMessage], stop: list[str] | None, run_manager: Any, kwargs: Json
    ) -> tuple[BaseLlm, Json]:
        """The model to call, and the arguments for it. The core refuses a keyword that it does not know."""
        options = self._settings() | _with_tags(run_manager and run_manager.metadata, kwargs)
        options.pop("stream", None)
        if stop is not None:
            options["stop"] = stop
        if "prompt_cache" in options:
            options["cache"] = options.pop("prompt_cache")
        if "response_format" in options:
            options["output"] = options.pop("response_format")
        if "tools" in options:
            options["tools"] = tools_of(options["tools"] or ())
        if "tool_choice" in options:
            options["tool_choice"] = tool_choice_of(options["tool_choice"])
        if "tags" in options:
            raise UsageError(f"`tags` is LangChain's own, and goes in the config; modelbay's tags are `{_TAGS}`")
        options["tags"] = _merged_tags(self.modelbay_tags, options.pop(_TAGS, None)) or None
        options["prompt"] = prompt_of(messages)
        return self._model(options.pop("model", None)), options

    def _settings(self) -> Json:
        fields = vars(self)
        return {name: fields[name] for name in _SETTINGS if fields.get(name) is not None}

    def _model(self, name: str | None) -> BaseLlm:
        if name is None or name == self.llm.name:
            return self.llm
        if self.registry is None:
            raise UsageError(
                f"the call asks for {name!r:.200}, but this model is {self.llm.name!r}. "
                "To switch models by name, give CatalogChatModel the `registry`"
            )
        return self.registry.get(name)

    @property
    def _llm_type(self) -> str:
        return PROVIDER

    @property
    def _identifying_params(self) -> Json:
        return {"catalog_name": self.llm.name, "model_name": self.model_name, **self._settings()}

    def _get_invocation_params(self, stop: list[str] | None = None, **kwargs: Any) -> Json:
        # LangChain's version overwrites the model's `stop` with the call's None, so its cache key would miss it.
        return {**self.asdict(), "stop": self.stop if stop is None else stop, **kwargs}

    def _get_ls_params(self, stop: list[str] | None = None, **kwargs: Any) -> LangSmithParams:
        params = super()._get_ls_params(stop or self.stop, **kwargs)
        params["ls_provider"] = PROVIDER
        return params

    def _get_llm_string(self, stop: list[str] | None = None, **kwargs: Any) -> str:
        # The key of LangChain's cache. With the vendor's name in it, a reload to another model gets no old answers.
        real_name = self._model(kwargs.get("model")).primary.model
        return str((real_name, sorted(self._get_invocation_params(stop, **kwargs).items())))

    def _resolve_model_profile(self) -> ModelProfile:
        known = {key: getattr(self.llm.capabilities, name) for name, key in _PROFILE_KEYS.items()}
        known["tool_call_streaming"] = False
        return cast(ModelProfile, {key: value for key, value in known.items() if value is not None})

    @classmethod
    def is_lc_serializable(cls) -> bool:
        return True

    @classmethod
    def get_lc_namespace(cls) -> list[str]:
        return ["modelbay", "langchain"]

    @property
    def lc_secrets(self) -> builtins.dict[str, str]:
        """The registry is saved as a secret's name, so that whoever loads the model supplies one."""
        return {"registry": "MODELBAY_CATALOG"}

    @property
    def lc_attributes(self) -> Json:
        return {"llm": self.llm.name, "registry": "secret"}

    def __deepcopy__(self, memo: builtins.dict[int, Any] | None = None) -> Self:
        # The model behind it is shared, with its connections and limits.
        memo = {} if memo is None else memo
        memo.update({id(self.llm): self.llm, id(self.registry): self.registry})
        return super().__deepcopy__(memo)


def _with_tags(metadata: Mapping[str, Any] | None, kwargs: Json) -> Json:
    if not metadata or _TAGS not in metadata:
        return kwargs
    return kwargs | {_TAGS: _merged_tags(metadata[_TAGS], kwargs.get(_TAGS))}


def _merged_tags(general: Any, specific: Any) -> Json:
    if not all(isinstance(tags, Mapping | None) for tags in (general, specific)):
        raise UsageError(f"{_TAGS} is a mapping, such as {{'customer': 'c-17'}}")
    return {**(general or {}), **(specific or {})}
