"""What a model's id says about it, and the settings that each family spells in its own way."""

import re
from typing import NamedTuple, Self

from modelbay import Capabilities, CapabilityError, LlmRequest
from modelbay.wire import Json
from modelbay_anthropic import Claude

# An optional ARN, an optional geography such as `us.`, then maker and name.
_MODEL_ID = re.compile(
    r"(?:arn:[^/]*(?:foundation-model|:inference-profile)/)?(?:[a-z-]+\.(?=[a-z][a-z0-9]*\.[a-z]))?([a-z0-9]+)\.(.+)"
)


class Model(NamedTuple):
    """`maker` and `name` are empty where the id does not say, as with most ARNs."""

    maker: str = ""
    name: str = ""
    claude: Claude | None = None

    @classmethod
    def named(cls, model_id: str) -> Self:
        match = _MODEL_ID.fullmatch(model_id)
        if match is None:
            return cls()
        return cls(match[1], match[2], Claude.named(match[2]) if match[1] == "anthropic" else None)

    @property
    def is_nova(self) -> bool:
        return self.maker == "amazon" and self.name.startswith("nova")

    def capabilities(self) -> Capabilities:
        if self.claude is None:
            return Capabilities(live=False)
        known = self.claude.capabilities()
        # Anthropic's own API has structured output from 4.1; whether Bedrock's does is not known.
        return known.replace(structured_output=None) if self.claude.version == (4, 1) else known

    def cache_point(self, long: bool) -> Json | None:
        """A cache point that this model takes, if any. Others refuse one, and caching changes only the price."""
        if (self.claude and self.claude.before(3, 5)) or (self.maker and not (self.claude or self.is_nova)):
            return None
        has_ttl = not (self.is_nova or (self.claude and self.claude.before(4, 5)))
        return {"type": "default", "ttl": "1h"} if long and has_ttl else {"type": "default"}

    def takes_back_reasoning(self, signed: bool) -> bool:
        if self.claude:
            return signed
        return not (self.maker == "deepseek" and self.name.startswith("r1"))

    def own_fields(self, request: LlmRequest) -> tuple[Json, str | None]:
        """The additional fields that carry `top_k` and reasoning, and the effort if Converse's own field is to."""
        fields: Json = {}
        if request.top_k is not None:
            if not (self.claude or self.is_nova):
                raise _unknown_field("top_k")
            fields = {"top_k": request.top_k} if self.claude else {"inferenceConfig": {"topK": request.top_k}}
        if self.claude:
            thinking, level = self.claude.thinking(request)
            return fields | ({"thinking": thinking} if thinking else {}), level
        if request.reasoning_budget is not None:
            raise _unknown_field("reasoning_budget")
        effort = request.reasoning_effort
        if effort is None:
            return fields, None
        if self.maker == "openai" and not self.name.startswith("gpt-oss"):
            return {"reasoning": {"effort": effort}}, None
        if effort == "none":
            if not self.is_nova:  # which reasons only when asked to
                raise _unknown_field("reasoning_effort='none'")
            return fields, None
        level = "low" if effort == "minimal" else effort
        if self.is_nova:
            return fields | {"reasoningConfig": {"type": "enabled", "maxReasoningEffort": level}}, None
        if field := {"openai": "reasoning_effort", "qwen": "reasoning_config"}.get(self.maker):
            return {field: level}, None
        return fields, level


def _unknown_field(setting: str) -> CapabilityError:
    return CapabilityError(
        f"Converse has no field for `{setting}` with this model. Pass the model's own in `extra`, under "
        "`additionalModelRequestFields`; or, if the target is an ARN, say what it serves in `base_model`"
    )
