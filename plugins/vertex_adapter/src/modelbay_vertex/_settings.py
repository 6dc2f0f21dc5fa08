"""A request's settings as a `generationConfig`."""

from modelbay import Capabilities, CapabilityError, Settings
from modelbay.wire import Json, translate_settings

from ._profile import PROFILES, GeminiProfile

_NAMES = {
    "max_tokens": "maxOutputTokens",
    "temperature": "temperature",
    "top_p": "topP",
    "top_k": "topK",
    "seed": "seed",
    "presence_penalty": "presencePenalty",
    "frequency_penalty": "frequencyPenalty",
    "stop": "stopSequences",
    "logprobs": None,
    "reasoning_effort": None,
    "reasoning_budget": None,
    "parallel_tool_calls": None,
}


def generation_config(settings: Settings, profile: GeminiProfile, capabilities: Capabilities, *, stated: bool) -> Json:
    """The `generationConfig` for `settings`.

    Args:
        settings: Those of a request or of a live session.
        profile: The model's profile.
        capabilities: The model's capabilities.
        stated: Whether the entry has `capabilities: {reasoning: true}`. An effort that the profile rules out is then
            sent anyway, and Google decides.

    Raises:
        CapabilityError: The model does not take one of the settings.
    """
    config = translate_settings(settings, _NAMES)
    if config and not profile.takes_penalties:
        for name in ("presencePenalty", "frequencyPenalty"):
            if config.pop(name, None):
                raise CapabilityError("this model takes no `presence_penalty` or `frequency_penalty`; leave them out")
    if settings.logprobs is not None:
        config["responseLogprobs"] = True
    if settings.logprobs:
        config["logprobs"] = settings.logprobs
    thinking = None if capabilities.reasoning is False else _thinking_config(settings, profile, stated)
    if thinking:
        config["thinkingConfig"] = thinking
    return config


def _thinking_config(settings: Settings, profile: GeminiProfile, stated: bool) -> Json | None:
    effort, budget = settings.reasoning_effort, settings.reasoning_budget
    if effort is not None and budget is not None:
        raise CapabilityError("Gemini takes `reasoning_effort` or `reasoning_budget`, not both")
    if budget:
        if not profile.takes_thinking_budget:
            raise CapabilityError("this model takes no `reasoning_budget`; set `reasoning_effort`")
        return {"includeThoughts": True, "thinkingBudget": budget}
    effort = "none" if budget == 0 else effort or profile.default_reasoning_effort
    if effort is None:
        return None
    amount = profile.thinking[effort]
    if amount is False and stated:
        amount = PROFILES.lookup("").thinking[effort]
    if isinstance(amount, bool):
        lack = "cannot turn thinking off" if effort == "none" else f"has no {effort} thinking level"
        raise CapabilityError(
            f"this model {lack}; ask for reasoning_effort='low'. If that is wrong, give the entry "
            f"`profile: {{thinking: {{{effort}: A_LEVEL_OR_BUDGET}}}}`"
        )
    config = {"thinkingLevel" if isinstance(amount, str) else "thinkingBudget": amount}
    return config if effort == "none" else {"includeThoughts": True, **config}
