"""What a caller asks of a model."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping, Sequence, Set
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self, TypedDict, Unpack, get_args

from msgspec.structs import force_setattr

from ._errors import InvalidRequestError
from ._grounding import VendorTool
from ._messages import Media, Message, Text, ToolResult, is_several
from ._operation import CHARS_PER_TOKEN
from ._output import OutputSchema
from ._text import suggestion
from ._tools import Foreign, Tool, as_tools, chosen_tool
from ._value import Json, Value, encode, snapshot

ReasoningEffort = Literal["none", "minimal", "low", "medium", "high", "xhigh", "max"]
TOOL_MODES = ("auto", "none", "required")
_TOKENS_PER_MEDIA = 1000
_ONLY_TOOLS = frozenset({Tool})
_EFFORTS = (None, *get_args(ReasoningEffort))


class Settings(Value, frozen=True, kw_only=True):
    """How to generate. `None` means not set, and what is not set is not sent.

    Attributes:
        max_tokens: The most tokens to generate, reasoning included.
        reasoning_budget: Tokens to think in, for models that take a number instead of an effort.
        logprobs: Return each token's log probability, with so many of the likeliest alternatives.
        citations: Have the answer cite the request's documents.
        cache: Ask to cache the whole prompt, for this long where the vendor has a choice.
        cache_key: Groups requests that share a prefix.
        extra: Vendor fields to merge into the request body, under the name of the provider or
            catalog entry that they are for. No other model sees them.
    """

    max_tokens: int | None = None
    temperature: float | None = None
    top_p: float | None = None
    top_k: int | None = None
    seed: int | None = None
    presence_penalty: float | None = None
    frequency_penalty: float | None = None
    stop: tuple[str, ...] | None = None
    reasoning_effort: ReasoningEffort | None = None
    reasoning_budget: int | None = None
    parallel_tool_calls: bool | None = None
    logprobs: int | None = None
    citations: bool | None = None
    cache: Literal["short", "long"] | None = None
    cache_key: str | None = None
    extra: dict[str, Json] | None = None

    def __post_init__(self) -> None:
        if self.stop is not None:
            stop = tuple(self.stop) if is_several(self.stop) else (self.stop,)
            if not all(isinstance(text, str) for text in stop):
                raise InvalidRequestError("stop is a string or a list of strings")
            force_setattr(self, "stop", stop)
        if self.max_tokens is not None and (type(self.max_tokens) is not int or self.max_tokens < 1):
            raise InvalidRequestError(f"max_tokens must be a whole number above 0, not {self.max_tokens!r}")
        for number in (self.temperature, self.top_p, self.presence_penalty, self.frequency_penalty):
            if number is not None and not (isinstance(number, int | float) and math.isfinite(number)):
                raise InvalidRequestError(f"temperature, top_p and the penalties take numbers, not {number!r}")
        if self.logprobs is not None and (type(self.logprobs) is not int or self.logprobs < 0):
            raise InvalidRequestError(f"logprobs is the number of alternatives, from 0 up, not {self.logprobs!r}")
        if self.citations is False:
            force_setattr(self, "citations", None)
        if self.reasoning_effort not in _EFFORTS:
            raise InvalidRequestError(f"reasoning_effort is one of {get_args(ReasoningEffort)}")
        if self.cache not in (None, "short", "long"):
            raise InvalidRequestError("cache is 'short' or 'long'")
        if self.extra is not None:
            force_setattr(self, "extra", snapshot(self.extra, "`extra`"))
            if not all(isinstance(fields, dict) for fields in self.extra.values()):
                raise InvalidRequestError("extra is keyed by provider or entry: extra={'provider': {'field': value}}")

    def with_defaults(self, defaults: Settings) -> Self:
        """A copy with `defaults` for what is not set here."""
        changes = {
            name: value
            for name in Settings.__struct_fields__
            if (value := getattr(defaults, name)) is not None and getattr(self, name) is None
        }
        if self.reasoning_effort is not None or self.reasoning_budget is not None:
            # These are two ways to say one thing, so the caller's way replaces both.
            changes.pop("reasoning_effort", None)
            changes.pop("reasoning_budget", None)
        if defaults.extra and self.extra:
            changes["extra"] = merged(defaults.extra, self.extra)
        return self.replace(**changes) if changes else self


class LlmRequest(Settings, frozen=True):
    """A conversation, the tools on offer, and the settings.

    Attributes:
        messages: Each a `Message`, or a dict in the chat-completions form.
        tools: Each a `Tool`, a pydantic model, a callable, or a chat-completions or MCP tool.
        vendor_tools: Those that the vendor runs, such as `WebSearch()`. They may be passed among the `tools`.
        tool_choice: `auto`, `none`, `required`, or the name of the one tool to call.
        output: A pydantic model or a JSON Schema that the reply must fit.
    """

    operation: ClassVar[str] = "generate"

    messages: tuple[Message, ...]
    tools: tuple[Tool, ...] = ()
    tool_choice: str | None = None
    output: OutputSchema | None = None
    vendor_tools: tuple[VendorTool, ...] = ()

    if TYPE_CHECKING:
        # The constructor also takes lists, functions and pydantic models, and converts them to the fields' types.
        def __init__(self, messages: Iterable[Message | Foreign], **fields: Unpack[_RequestFields]) -> None: ...

    def __post_init__(self) -> None:
        Settings.__post_init__(self)
        force_setattr(self, "messages", tuple(self.messages))
        if set(map(type, self.messages)) != {Message}:
            self._read_messages()
        if (
            type(self.tools) in (tuple, list)
            and self.vendor_tools == ()
            and _ONLY_TOOLS.issuperset(map(type, self.tools))
        ):
            force_setattr(self, "tools", tuple(self.tools))
        else:
            self._sort_tools()
        if self.tools or self.tool_choice:
            self._check_tools()
        if self.output is not None:
            force_setattr(self, "output", OutputSchema.of(self.output))
            self.output.check()

    def _read_messages(self) -> None:
        from ._chat import from_chat

        if not self.messages:
            raise InvalidRequestError("a request needs one or more Message objects, such as Message.user('Hello')")
        force_setattr(self, "messages", tuple(from_chat(self.messages)))

    def _sort_tools(self) -> None:
        declared: Any = self.tools
        if is_several(declared) and not isinstance(declared, Mapping):
            declared = list(declared)
            vendor_tools = {
                type(tool): tool for tool in (*self.vendor_tools, *declared) if isinstance(tool, VendorTool)
            }
            force_setattr(self, "vendor_tools", tuple(vendor_tools.values()))
            declared = [tool for tool in declared if not isinstance(tool, VendorTool)]
        force_setattr(self, "tools", as_tools(declared))

    def _check_tools(self) -> None:
        if not isinstance(self.tool_choice, str | None):
            force_setattr(self, "tool_choice", chosen_tool(self.tool_choice))
        names = {tool.name for tool in self.tools}
        if len(names) != len(self.tools):
            raise InvalidRequestError("two tools have the same name")
        if self.tool_choice == "required" and not names:
            raise InvalidRequestError("tool_choice is 'required', but the request has no tools")
        if self.tool_choice and self.tool_choice not in TOOL_MODES and self.tool_choice not in names:
            hint = suggestion(self.tool_choice, [*names, *TOOL_MODES])
            raise InvalidRequestError(f"tool_choice {self.tool_choice!r} is not among the tools. {hint}".strip())

    @property
    def forced_tool(self) -> str | None:
        """The tool that `tool_choice` names, if it names one."""
        return None if self.tool_choice in TOOL_MODES else self.tool_choice

    def needs(self) -> list[str]:
        """The names of the `Capabilities` that a model must have to answer this."""
        needs = [tool.capability for tool in self.vendor_tools] if self.vendor_tools else []
        if self.logprobs is not None:
            needs.append("logprobs")
        if self.citations:
            needs.append("citations")
        if self.tools:
            needs.append("tools")
        if self.output is not None:
            needs.append("structured_output")
        if self.reasoning_budget or self.reasoning_effort not in (None, "none"):
            needs.append("reasoning")
        if (self.temperature, self.top_p, self.top_k) != (None, None, None):
            needs.append("sampling")
        for media in self._media():
            if media.kind != "file" and media.kind not in needs:
                needs.append(media.kind)
        return needs

    def _media(self) -> list[Media]:
        found: list[Media] = []
        for message in self.messages:
            if message.plain_text is not None:
                continue
            for part in message.parts:
                if type(part) is Media:
                    found.append(part)
                elif type(part) is ToolResult:
                    found += part.media
        return found

    def estimated_usage(self) -> tuple[int, int]:
        """Input tokens, guessed from the length of the text, and `max_tokens`, or 0 if that is not set."""
        characters = sum(message.characters for message in self.messages)
        if self.tools:
            characters += len(encode(self.tools))
        return 1 + characters // CHARS_PER_TOKEN + len(self._media()) * _TOKENS_PER_MEDIA, self.max_tokens or 0


def merged(base: Json, overrides: Json) -> Json:
    """A deep merge that changes neither argument."""
    result = dict(base)
    for key, value in overrides.items():
        present = result.get(key)
        result[key] = merged(present, value) if isinstance(present, dict) and isinstance(value, dict) else value
    return result


Prompt = str | Message | Foreign | Sequence[Message | Foreign] | LlmRequest


class _CommonFields(TypedDict, total=False):
    tools: Iterable[Tool | VendorTool | Callable[..., Any] | Foreign]
    tool_choice: str | Json | None
    max_tokens: int | None
    temperature: float | None
    top_p: float | None
    top_k: int | None
    seed: int | None
    presence_penalty: float | None
    frequency_penalty: float | None
    stop: Sequence[str] | None
    reasoning_effort: ReasoningEffort | None
    reasoning_budget: int | None
    parallel_tool_calls: bool | None
    logprobs: int | None
    citations: bool | None
    cache: Literal["short", "long"] | None
    cache_key: str | None
    extra: dict[str, Json] | None


class _RequestFields(_CommonFields, total=False):
    output: Any


class OptionsButOutput(_CommonFields, total=False):
    """For the overloads in which `output` decides the type of the result."""

    system: str | None


class RequestOptions(OptionsButOutput, total=False):
    """The keywords of `generate` and `stream`: the fields of `LlmRequest`, and `system`."""

    output: Any


_OPTION_NAMES = RequestOptions.__optional_keys__


def unknown_option(options: Json, known: Set[str]) -> InvalidRequestError:
    unknown = min(options.keys() - known)
    return InvalidRequestError(f"{unknown!r} is no request option. {suggestion(unknown, known)}".strip())


def as_request(prompt: Prompt, options: Any) -> LlmRequest:
    if not _OPTION_NAMES.issuperset(options):
        raise unknown_option(options, _OPTION_NAMES)
    messages: Any
    if isinstance(prompt, str):
        messages = (Message("user", (Text(prompt),)),)
    elif type(prompt) is list:
        messages = prompt
    elif isinstance(prompt, LlmRequest):
        if not options:
            return prompt
        messages = prompt.messages
    else:
        is_one = isinstance(prompt, Mapping) or hasattr(prompt, "model_dump") or not isinstance(prompt, Iterable)
        messages = (prompt,) if is_one else prompt
    if system := options.pop("system", None):
        messages = (Message.system(system), *messages)
    if isinstance(prompt, LlmRequest):
        return prompt.replace(messages=messages, **options)
    return LlmRequest(messages, **options)
