"""A request's settings in the form that a Claude model takes, on any host."""

from typing import NamedTuple, Self

from modelbay import Capabilities, CapabilityError, LlmRequest, Settings
from modelbay.wire import Json

from ._profile import PROFILES, ClaudeProfile, split_name

_TOOL_MODES = {None: "auto", "auto": "auto", "none": "none", "required": "any"}
_MIN_TOP_P_WHILE_THINKING = 0.95


class Claude(NamedTuple):
    """Applies a model's profile to a request. Its methods raise `CapabilityError` for what the model would refuse.

    Attributes:
        line: Such as `opus`. With `version`, it serves hosts that have rules of their own.
        profile: The host's profile of the model. By default, Anthropic's own for that line and version.
    """

    line: str = ""
    version: tuple[int, int] | None = None
    profile: ClaudeProfile | None = None

    @classmethod
    def named(cls, model: str, profile: ClaudeProfile | None = None) -> Self:
        """The model called `model` in any host's spelling, with that host's `profile` of it or else Anthropic's."""
        _, line, version = split_name(model)
        return cls(line, version, profile or PROFILES.lookup(model))

    def before(self, major: int, minor: int) -> bool:
        """Whether the model is known to be older than this version."""
        return self.version is not None and self.version < (major, minor)

    def since(self, major: int, minor: int) -> bool:
        """Whether the model is known to be of this version or a later one."""
        return self.version is not None and self.version >= (major, minor)

    @property
    def _facts(self) -> ClaudeProfile:
        if self.profile is not None:
            return self.profile
        return PROFILES.lookup(f"claude-{self.line}-{self.version[0]}.{self.version[1]}" if self.version else "")

    def capabilities(self) -> Capabilities:
        """What the model itself can do. Vendor-run tools, citations and token counts are up to its host."""
        return self._facts.capabilities.replace(web_search=None, code_execution=None, citations=None, count_tokens=None)

    def check_sampling(self, settings: Settings) -> None:
        """Raise a `CapabilityError` if the model would refuse this `temperature`, `top_p` or `top_k`."""
        temperature, top_p, top_k = settings.temperature, settings.top_p, settings.top_k
        if (temperature, top_p, top_k) == (None, None, None):
            return
        facts = self._facts
        if temperature is not None and not 0 <= temperature <= facts.max_temperature:
            raise CapabilityError(
                f"this model's temperature runs from 0 to {facts.max_temperature:g}; {temperature} is outside that"
            )
        if temperature is not None and top_p is not None and not facts.temperature_with_top_p:
            raise CapabilityError("this model takes `temperature` or `top_p`, not both")
        has_low_top_p = top_p is not None and top_p < _MIN_TOP_P_WHILE_THINKING
        narrows = temperature not in (None, 1) or top_k is not None or has_low_top_p
        if narrows and asks_to_think(settings) and not facts.sampling_with_thinking:
            raise CapabilityError(
                f"while it thinks, this model takes `temperature` only at 1, `top_p` only from "
                f"{_MIN_TOP_P_WHILE_THINKING}, and no `top_k`; leave out those or the reasoning setting"
            )

    def max_tokens(self, settings: Settings) -> int:
        """The caller's limit, or else room for an answer after the thinking that was asked for."""
        if settings.max_tokens is not None:
            return settings.max_tokens
        facts = self._facts
        thinking = settings.reasoning_budget or facts.thinking_tokens.get(settings.reasoning_effort or "", 0)
        return min(facts.answer_tokens + thinking, facts.max_output_tokens)

    def thinking(self, settings: Settings) -> tuple[Json | None, str | None]:
        """Translate `reasoning_effort` and `reasoning_budget`.

        Returns:
            The body's `thinking`, and the `effort` of its `output_config`. Each is `None` if it is not to be sent.

        Raises:
            CapabilityError: The model cannot think in the way that `settings` ask for.
        """
        effort, budget = settings.reasoning_effort, settings.reasoning_budget
        if effort is None and budget is None:
            return None, None
        facts = self._facts
        if effort == "none" or budget == 0:
            if asks_to_think(settings):
                raise CapabilityError("`reasoning_effort` and `reasoning_budget` disagree; set one of them")
            self.effort("none")
            return (None if facts.thinking_off == "omit" else {"type": facts.thinking_off}), None
        if effort is not None and facts.thinking == "budget":
            if budget is not None:
                raise CapabilityError("this model takes `reasoning_effort` or `reasoning_budget`, not both")
            share = self.max_tokens(settings) * 3 // 4
            return self._budgeted(max(min(facts.thinking_tokens[effort], share), facts.min_budget), settings), None
        level = None if effort is None else self.effort(effort)
        if budget is not None:
            return self._budgeted(budget, settings), level
        return {"type": "adaptive"} | ({"display": facts.thinking_display} if facts.thinking_display else {}), level

    def effort(self, effort: str) -> str:
        """The model's nearest level to `effort`, or a `CapabilityError` if none is near."""
        facts = self._facts
        if effort == "none" and facts.thinking_off == "refuse":
            raise CapabilityError("this model cannot turn thinking off; use `reasoning_effort='low'` in place of none")
        if effort in facts.refused_efforts:
            raise CapabilityError(f"this model has no effort `{effort}`; use the one above or below it")
        return facts.efforts.get(effort, effort)

    def _budgeted(self, budget: int, settings: Settings) -> Json:
        facts = self._facts
        if not facts.takes_budget:
            raise CapabilityError("this model takes no `reasoning_budget`; use `reasoning_effort`")
        limit = self.max_tokens(settings)
        if not facts.min_budget <= budget < limit:
            raise CapabilityError(
                f"the thinking budget ({budget}) must be at least {facts.min_budget} and below `max_tokens` ({limit})"
            )
        return {"type": "enabled", "budget_tokens": budget}

    def tool_choice(self, request: LlmRequest, thinking: Json | None) -> Json:
        """The body's `tool_choice`, for a `request` that has tools and is sent with this `thinking` field.

        Raises:
            CapabilityError: The request forces a tool call, which the model would refuse.
        """
        name = request.forced_tool
        choice: Json = {"type": "tool", "name": name} if name else {"type": _TOOL_MODES[request.tool_choice]}
        if choice["type"] in ("tool", "any"):
            if self._facts.forced_tools is False:
                raise CapabilityError(
                    "this model cannot be forced to call a tool; use `tool_choice='auto'` or `output`"
                )
            if thinking and thinking["type"] == "enabled":
                raise CapabilityError("this model cannot be forced to call a tool while it thinks on a budget")
        if request.parallel_tool_calls is False and choice["type"] != "none":
            choice["disable_parallel_tool_use"] = True
        return choice


def asks_to_think(settings: Settings) -> bool:
    return bool(settings.reasoning_budget) or settings.reasoning_effort not in (None, "none")
