"""What is known of the models on Bedrock, and the settings that each family spells in its own way."""

import re
from pathlib import Path
from typing import Any, Literal

from modelbay import CapabilityError, LlmRequest
from modelbay.wire import Json
from modelbay_anthropic import Claude, ClaudeProfile, ClaudeTable

# An optional ARN, an optional geography such as `us.`, then maker and name.
_MODEL_ID = re.compile(
    r"(?:arn:[^/]*(?:foundation-model|:inference-profile)/)?(?:[a-z-]+\.(?=[a-z][a-z0-9]*\.[a-z]))?([a-z0-9]+\..+)"
)


class BedrockProfile(ClaudeProfile, frozen=True, kw_only=True):
    """Converse gives every family Claude's form of a conversation, so their facts start from Claude's.

    Attributes:
        claude_fields: Whether the model takes Claude's own `thinking` and `tool_choice`, and needs a `maxTokens`.
        effort_field: The dotted path of the effort in the additional fields. Without one, Converse's own is used.
        effort_switch: Additional fields that go with any effort.
        top_k_field: The dotted path of `top_k` in the additional fields.
        text_documents: Whether a text file goes as a document. If not, it goes as text.
        cache_points: The longest lifetime that a cache point may have, or `none` if the model refuses them.
        no_cache_after: The kinds of block that a cache point may not follow.
        past_reasoning: Which of its earlier reasoning the model takes back.
        call_id_pattern: The tool-call ids that it takes. Converse also allows dots and colons, which many refuse.
        embedding_api: The format of the model's requests and replies for embeddings.
        embedding_dimensions: The lengths that may be asked for, if there is a choice.
        embedding_length: The length of the vectors, if there is no choice.
        embedding_truncation: The model's word for cutting off the end of a text.
        max_text_characters: The longest text to embed or rerank.
        rerank_batch_documents: The most documents in one request.
    """

    claude_fields: bool = False
    effort_field: str | None = None
    effort_switch: dict[str, Any] = {}
    top_k_field: str | None = None
    takes_stop: bool = True
    tool_result_status: bool = True
    text_documents: bool = True
    cache_points: Literal["none", "short", "long"] = "long"
    no_cache_after: tuple[str, ...] = ()
    past_reasoning: Literal["all", "signed", "none"] = "all"
    call_id_pattern: str = "[A-Za-z0-9_-]{1,64}"
    embedding_api: Literal["titan", "cohere", "nova"] | None = None
    embedding_dimensions: tuple[int, ...] = ()
    embedding_length: int | None = None
    embedding_truncation: str = "END"
    max_text_characters: int | None = None
    rerank_batch_documents: int = 1000

    def __post_init__(self) -> None:
        try:
            re.compile(self.call_id_pattern)
        except re.error as error:
            raise ValueError(f"`call_id_pattern` is no regular expression: {error}") from None
        if self.rerank_batch_documents < 1:
            raise ValueError("`rerank_batch_documents` is a whole number above 0")


PROFILES = ClaudeTable(BedrockProfile, Path(__file__).with_name("profiles.toml"))


def foundation_model(model_id: str) -> str | None:
    """The id without its ARN and geography, or `None` if it names no maker, as with most ARNs."""
    match = _MODEL_ID.fullmatch(model_id)
    return match[1] if match else None


def own_fields(request: LlmRequest, profile: BedrockProfile) -> tuple[Json, str | None]:
    """Translate `top_k` and the reasoning settings, for which each family of models has fields of its own.

    Returns:
        The `additionalModelRequestFields`, and the effort for Converse's `outputConfig`, if it goes there.
    """
    fields: Json = {}
    if request.top_k is not None:
        if profile.top_k_field is None:
            raise _unknown_field("top_k")
        fields = _with_field(fields, profile.top_k_field, request.top_k)
    rules = Claude(profile=profile)
    if profile.claude_fields:
        thinking, effort = rules.thinking(request)
        return fields | ({"thinking": thinking} if thinking else {}), effort
    if request.reasoning_budget is not None:
        raise _unknown_field("reasoning_budget")
    if request.reasoning_effort is None or (request.reasoning_effort == "none" and profile.thinking_off == "omit"):
        return fields, None
    level = rules.effort(request.reasoning_effort)
    if profile.effort_field is not None:
        return _with_field(fields | profile.effort_switch, profile.effort_field, level), None
    if level == "none":
        raise _unknown_field("reasoning_effort='none'")
    return fields, level


def _with_field(fields: Json, path: str, value: object) -> Json:
    key, _, rest = path.partition(".")
    return fields | {key: _with_field(fields.get(key, {}), rest, value) if rest else value}


def _unknown_field(setting: str) -> CapabilityError:
    return CapabilityError(
        f"Converse has no field for `{setting}` with this model. Pass the model's own in `extra`, under "
        "`additionalModelRequestFields`; or, if the target is an ARN, say what it serves in `base_model`"
    )
