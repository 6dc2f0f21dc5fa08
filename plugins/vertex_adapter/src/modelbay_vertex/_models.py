"""What a model's name says about it. A name that says nothing is taken for a model of today."""

import re

from modelbay import Capabilities, CapabilityError, Settings
from modelbay.wire import Json

_NAME = re.compile(r"(gemini|gemma)-(?:live-)?(\d{1,2})(?:\.(\d{1,2}))?n?(?:[-@]|$)")
_LEVELS = {"minimal": "MINIMAL", "low": "LOW", "medium": "MEDIUM", "high": "HIGH", "xhigh": "XHIGH", "max": "XHIGH"}
_BUDGETS = {"minimal": 512, "low": 1024, "medium": 8192, "high": 24576}
_LARGEST_PRO_BUDGET = 32768


class Traits:
    """How requests differ between generations.

    Attributes:
        modern: Gemini 3 or later, or unknown: it takes thinking levels and media inside tool results, and it
            demands a signature on each step's first call.
        takes_system: Whether it has a field for system text.
    """

    def __init__(self, model: str) -> None:
        match = _NAME.match(model)
        version = (int(match[2]), int(match[3] or 0)) if match else (0, 0)
        family = match[1] if match else ""
        self._words = model.split("-")
        self._gemini = version if family == "gemini" else (0, 0)
        self._early_gemini = family == "gemini" and version < (2, 5)
        self._early_gemma = family == "gemma" and version < (4, 0)
        self._gemma = family == "gemma"
        self.modern = not family or self._gemini >= (3, 0)
        self.takes_system = not self._early_gemma

    def capabilities(self, flash_ignores_sampling_from: tuple[int, int]) -> Capabilities:
        if self._early_gemma:
            return Capabilities(tools=False, structured_output=False, reasoning=False, live=False)
        if self._gemma:
            return Capabilities(live=False)
        if "live" in self._words or "native" in self._words:
            return Capabilities(live=True, tools=True, audio=True)
        if not (1, 5) <= self._gemini < (5, 0) or {"image", "tts", "embedding"}.intersection(self._words):
            return Capabilities()
        ignores_sampling = self._gemini >= (flash_ignores_sampling_from if "flash" in self._words else (4, 0))
        return Capabilities(
            tools=True,
            image=True,
            audio=True,
            video=True,
            pdf=True,
            structured_output=True,
            reasoning=not self._early_gemini or "thinking" in self._words,
            sampling=False if ignores_sampling else True if self._gemini < (3, 5) else None,
        )

    def thinking(self, settings: Settings, can_think: bool | None, *, stated: bool) -> Json | None:
        """The `thinkingConfig` for `settings`. If the catalog has `stated` that it thinks, the vendor decides."""
        effort, budget = settings.reasoning_effort, settings.reasoning_budget
        if effort is not None and budget is not None:
            raise CapabilityError("Gemini takes `reasoning_effort` or `reasoning_budget`, not both")
        if effort == "none" or budget == 0:
            if can_think is False:
                return None
            if not stated and "pro" in self._words and (2, 5) <= self._gemini < (5, 0):
                raise CapabilityError("a Pro model cannot turn thinking off; ask for reasoning_effort='low'")
            return {"thinkingLevel": "MINIMAL"} if self._gemma else {"thinkingBudget": 0}
        if effort is None:
            return None if budget is None else {"includeThoughts": True, "thinkingBudget": budget}
        if not (self.modern or self._gemma):
            largest = _LARGEST_PRO_BUDGET if "pro" in self._words else _BUDGETS["high"]
            return {"includeThoughts": True, "thinkingBudget": _BUDGETS.get(effort, largest)}
        if effort == "minimal" and not stated and (3, 7) <= self._gemini < (5, 0) and "lite" not in self._words:
            raise CapabilityError("this model has no minimal thinking level; ask for reasoning_effort='low'")
        return {"includeThoughts": True, "thinkingLevel": _LEVELS[effort]}
