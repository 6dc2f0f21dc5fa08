"""The facts that are kept about Claude, and the table that any host of it shares."""

import re
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

from msgspec import Meta

from modelbay import CallError, InvalidOutputError, InvalidToolCallError
from modelbay.wire import Json, Profile, ProfileTable, Reply

# Both orders, `claude-3-5-haiku` and `claude-haiku-4-5`. A date is no minor version.
_NAME = re.compile(r"claude-(?:([a-z]+)-)?(\d)(?!\d)(?:[-.](\d\d?)(?!\d))?(?:-(opus|sonnet|haiku))?")
_FAILURES: dict[str, type[CallError]] = {
    "invalid_output": InvalidOutputError,
    "invalid_tool_call": InvalidToolCallError,
}
_Count = Annotated[int, Meta(ge=1)]


class ClaudeProfile(Profile, frozen=True, kw_only=True):
    """The defaults suit a model of which nothing is known: requests are sent, and the vendor decides.

    Attributes:
        failure_reasons: The finish words that say that the reply cannot be used.
        answer_tokens: The room for an answer, after any thinking, when a request sets no `max_tokens`.
        max_output_tokens: The most that such a request is given.
        thinking: Whether an effort turns on adaptive thinking, or becomes a budget.
        thinking_display: The `display` that makes adaptive thinking readable.
        thinking_off: The `type` that turns thinking off; or send nothing; or refuse the request.
        thinking_tokens: The tokens that each effort is expected to think in.
        efforts: The nearest level, for each effort that the model spells otherwise or lacks.
        refused_efforts: The efforts that have no near level.
        forced_tools: Whether the model can be made to call a tool. `None` is unknown.
        output_mode: How `output` is asked for. `native` gives way to `tool` for a schema that it cannot enforce.
        max_optional_properties: The most optional properties that a native schema may have.
        max_union_properties: The most properties with several types that it may have.
        web_search_tool: The version, or name, of the vendor's search tool.
        code_execution_tool: The same for its sandbox.
        max_continuations: How often a paused turn is sent back for one answer.
    """

    failure_reasons: dict[str, Literal["invalid_output", "invalid_tool_call"]] = {}
    answer_tokens: _Count = 16_000
    max_output_tokens: _Count = 128_000
    thinking: Literal["adaptive", "budget"] = "adaptive"
    thinking_display: str | None = None
    thinking_off: Literal["disabled", "between_tools", "omit", "refuse"] = "disabled"
    thinks_by_default: bool = False
    takes_budget: bool = True
    min_budget: _Count = 1024
    thinking_tokens: dict[str, _Count] = {}
    efforts: dict[str, str] = {}
    refused_efforts: tuple[str, ...] = ()
    max_temperature: float = 1
    temperature_with_top_p: bool = True
    sampling_with_thinking: bool = True
    forced_tools: bool | None = None
    output_mode: Literal["native", "tool", "prompt"] = "native"
    max_optional_properties: int | None = None
    max_union_properties: int | None = None
    web_search_tool: str = ""
    code_execution_tool: str = ""
    max_continuations: Annotated[int, Meta(ge=0)] = 10

    def check_finish(self, reply: Reply) -> None:
        """Raise the error that the reply's finish word stands for, unless `finish_reasons` accepts the word."""
        word = reply.raw_finish_reason
        if reply.finish_reason is None and word in self.failure_reasons:
            raise _FAILURES[self.failure_reasons[word]](
                f"the vendor could not use what the model wrote ({word})", code=word
            )


ProfileT = TypeVar("ProfileT", bound=ClaudeProfile, covariant=True)


class ClaudeTable(ProfileTable[ProfileT]):
    """The rows about Claude's models, and after them the rows in a host's own `files`.

    Hosts spell a model in many ways, so rows match one short form: `anthropic.claude-3-5-haiku-20241022-v1:0` is
    looked up as `anthropic.claude-haiku-3.5`. Other names are looked up as they are.

    Args:
        kind: `ClaudeProfile`, or a subclass with the host's own fields.
        files: The host's TOML tables. A later row wins.
    """

    def __init__(self, kind: type[ProfileT], *files: Path) -> None:
        super().__init__(kind)
        self._files = (Path(__file__).with_name("claude.toml"), *files)

    @cached_property
    def rows(self) -> list[Json]:
        return [row for file in self._files for row in ProfileTable(self.kind, file).rows]

    def lookup(self, model: str, provider: str = "", overrides: Mapping[str, Any] | None = None) -> ProfileT:
        prefix, line, version = split_name(model)
        name = f"{prefix}claude-{line}-{version[0]}.{version[1]}" if version else model
        return super().lookup(name, provider, overrides)


def split_name(model: str) -> tuple[str, str, tuple[int, int] | None]:
    """What comes before Claude's name, and the model's line and version."""
    match = _NAME.search(model.lower())
    if match is None:
        return "", "", None
    return model[: match.start()], match[1] or match[4] or "", (int(match[2]), int(match[3] or 0))


MESSAGES_ROWS = Path(__file__).with_name("profiles.toml")
PROFILES = ClaudeTable(ClaudeProfile, MESSAGES_ROWS)
