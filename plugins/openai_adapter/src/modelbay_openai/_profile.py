"""What is known of the servers of these protocols and of their models. The facts are in profiles.toml."""

from pathlib import Path
from typing import Literal

from msgspec import Struct

from modelbay import CallError
from modelbay.wire import ErrorRule, Json, Profile, ProfileTable

Api = Literal["chat", "responses"]
MaxTokensField = Literal["max_tokens", "max_completion_tokens"]
ReasoningField = Literal["as-received", "reasoning", "reasoning_content", "omit"]


class FamilyErrorRule(ErrorRule, frozen=True, kw_only=True):
    """These errors have a `type` as well as a `code`. The message has it in brackets, and `codes` match it too."""

    def matches(self, error: CallError) -> bool:
        if super().matches(error):
            return True
        message = error.message.casefold()
        return not self.statuses and any(f"({code.casefold()})" in message for code in self.codes)


class ToolForm(Struct, frozen=True, forbid_unknown_fields=True):
    """How a server is asked to run a `WebSearch` or a `CodeExecution`.

    Attributes:
        tool: What to add to `tools`.
        body: What to add to the request.
        fields: For each field that the server keeps to, its dotted path in the request, or under `tool.`.
        blocked_prefix: What the server wants before each blocked domain.
    """

    tool: Json = {}
    body: Json = {}
    fields: dict[str, str] = {}
    blocked_prefix: str = ""


class FamilyProfile(Profile, frozen=True, kw_only=True):
    """The fields that an entry's `profile` may set, besides those of every provider. The README explains each."""

    errors: tuple[FamilyErrorRule, ...] = ()
    failure_reasons: tuple[str, ...] = ()
    needs_done: bool = False

    setting_names: dict[str, str] = {}
    max_tokens_field: MaxTokensField = "max_tokens"
    stream_usage: bool = True
    logprobs_as_count: bool = False
    vendor_tools: dict[Api, dict[str, ToolForm]] = {}

    reasoning_efforts: tuple[str, ...] = ()
    reasoning_off: Json = {}
    reasoning_field: ReasoningField = "as-received"
    reasoning_with_calls: bool = False

    output_mode: Literal["json_schema", "json_object", "prompt"] = "json_schema"
    output_schemas: Literal["as-is", "object", "strict"] = "as-is"

    call_ids: str = ""
    short_call_ids: bool = False
    joins_system_messages: bool = True
    assistant_after_results: bool = False
    audio_formats: tuple[str, ...] = ()
    fetches_files: bool = True
    file_part: Literal["file", "document_url"] = "file"

    caching: Literal["breakpoints", "retention"] | None = None
    cache_key: bool = False
    cache_control: bool = False

    embedding_base64: bool = True
    dimensions_field: str = "dimensions"
    model_list: Literal["complete", "partial", "none"] = "complete"


PROFILES = ProfileTable(FamilyProfile, Path(__file__).with_name("profiles.toml"))
