"""What each Claude model takes, on any host."""

import re
from typing import NamedTuple, Self

from modelbay import Capabilities, CapabilityError, LlmRequest, Settings
from modelbay.wire import Json

# Both orders, `claude-3-5-haiku` and `claude-haiku-4-5`. A date is no minor version.
_NAME = re.compile(r"claude-(?:([a-z]+)-)?(\d)(?!\d)(?:[-.](\d\d?)(?!\d))?(?:-([a-z]+))?")
_NEWEST_KNOWN = (5, 6)
_FRONTIER_LINES = ("fable", "mythos")
_ANSWER_TOKENS = 16_000
_MIN_BUDGET = 1024
_THINKING_TOKENS = {"minimal": 1024, "low": 2048, "medium": 8192, "high": 16_000, "xhigh": 32_000, "max": 48_000}
_TOOL_MODES = {None: "auto", "auto": "auto", "none": "none", "required": "any"}


class Claude(NamedTuple):
    """A model's line and version. Without a version, nothing is known: requests are sent, and the vendor decides."""

    line: str = ""
    version: tuple[int, int] | None = None

    @classmethod
    def named(cls, model: str) -> Self:
        match = _NAME.search(model)
        if match is None or (version := (int(match[2]), int(match[3] or 0))) > _NEWEST_KNOWN:
            return cls()
        return cls(match[1] or match[4] or "", version)

    def before(self, major: int, minor: int) -> bool:
        return self.version is not None and self.version < (major, minor)

    def since(self, major: int, minor: int) -> bool:
        return self.version is not None and self.version >= (major, minor)

    def capabilities(self) -> Capabilities:
        if self.version is None:
            return Capabilities(live=False)
        return Capabilities(
            tools=True,
            image=True,
            audio=False,
            video=False,
            pdf=self.since(3, 5) or None,
            structured_output=self.since(4, 1),
            reasoning=self.since(3, 7),
            sampling=self.before(4, 7),
            live=False,
        )

    def check_sampling(self, settings: Settings) -> None:
        if settings.temperature is None:
            return
        if not 0 <= settings.temperature <= 1:
            raise CapabilityError(f"this model's temperature runs from 0 to 1; {settings.temperature} is outside that")
        if settings.top_p is not None and self.since(4, 5) and self.before(4, 7):
            raise CapabilityError("this model takes `temperature` or `top_p`, not both")

    def max_tokens(self, settings: Settings) -> int:
        """The caller's limit, or else room for an answer after the thinking that was asked for."""
        if settings.max_tokens is not None:
            return settings.max_tokens
        thinking = settings.reasoning_budget or _THINKING_TOKENS.get(settings.reasoning_effort or "", 0)
        return min(_ANSWER_TOKENS + thinking, self._output_limit())

    def _output_limit(self) -> int:
        if self.before(3, 7):
            return 4096 if self.before(3, 5) else 8192
        if self.before(4, 6):
            return 32_000 if self.line == "opus" and self.before(4, 5) else 64_000
        return 128_000

    def thinking(self, settings: Settings) -> tuple[Json | None, str | None]:
        """The `thinking` field and the effort that say what `settings` ask for."""
        effort, budget = settings.reasoning_effort, settings.reasoning_budget
        if effort is None and budget is None:
            return None, None
        if effort == "none" or budget == 0:
            if budget or effort not in (None, "none"):
                raise CapabilityError("`reasoning_effort` and `reasoning_budget` disagree; set one of them")
            return self._thinking_off(), None
        if effort is not None and self.before(4, 6):
            if budget is not None:
                raise CapabilityError("this model takes `reasoning_effort` or `reasoning_budget`, not both")
            share = self.max_tokens(settings) * 3 // 4
            return self._budgeted(max(min(_THINKING_TOKENS[effort], share), _MIN_BUDGET), settings), None
        if effort == "xhigh" and self.before(4, 7):
            raise CapabilityError("this model has no effort `xhigh`; use `high` or `max`")
        level = "low" if effort == "minimal" else effort
        if budget is not None:
            return self._budgeted(budget, settings), level
        # From 4.7 the text of the thinking is withheld unless it is asked for.
        return {"type": "adaptive"} | ({"display": "summarized"} if self.since(4, 7) else {}), level

    def _budgeted(self, budget: int, settings: Settings) -> Json:
        if self.since(4, 7):
            raise CapabilityError("this model takes no `reasoning_budget`; use `reasoning_effort`")
        limit = self.max_tokens(settings)
        if not _MIN_BUDGET <= budget < limit:
            raise CapabilityError(
                f"the thinking budget ({budget}) must be at least {_MIN_BUDGET} and below `max_tokens` ({limit})"
            )
        return {"type": "enabled", "budget_tokens": budget}

    def _thinking_off(self) -> Json | None:
        if self == ("sonnet", (5, 5)):
            return {"type": "between_tools"}
        if self.line in _FRONTIER_LINES or self._is_recent_flagship():
            raise CapabilityError("this model cannot turn thinking off; use `reasoning_effort='low'`")
        return None if self.before(3, 7) else {"type": "disabled"}

    def _is_recent_flagship(self) -> bool:
        return self.line in ("opus", "sonnet") and self.since(5, 5)

    def tool_choice(self, request: LlmRequest, thinking: Json | None) -> Json:
        """The `tool_choice` field for a request that has tools."""
        name = request.forced_tool
        choice: Json = {"type": "tool", "name": name} if name else {"type": _TOOL_MODES[request.tool_choice]}
        if choice["type"] in ("tool", "any"):
            if self._is_recent_flagship() or (self.line in _FRONTIER_LINES and self.since(5, 1)):
                raise CapabilityError(
                    "this model cannot be forced to call a tool; use `tool_choice='auto'` or `output`"
                )
            if thinking and thinking["type"] == "enabled":
                raise CapabilityError("this model cannot be forced to call a tool while it thinks on a budget")
        if request.parallel_tool_calls is False and choice["type"] != "none":
            choice["disable_parallel_tool_use"] = True
        return choice
