"""Print the models, finish words and retirement dates that anthropic and botocore know and our tables lack.

python plugins/anthropic/checks/tables_claude.py
"""

import sys
from collections.abc import Iterator
from datetime import datetime
from typing import get_args

from anthropic.resources.messages import DEPRECATED_MODELS
from anthropic.types import Model, StopReason
from anthropic.types.beta import BetaStopReason
from botocore.loaders import Loader

from modelbay_anthropic import AnthropicLlm, ClaudeProfile
from modelbay_bedrock import BedrockLlm


def unknown_words(words: set[str], profile: ClaudeProfile) -> list[str]:
    return sorted(words - profile.finish_reasons.keys() - profile.failure_reasons.keys())


def gaps() -> Iterator[str]:
    table = AnthropicLlm.profiles
    for model in get_args(get_args(Model)[0]):
        if table.lookup(model).capabilities.tools is None:
            yield f"anthropic: the model {model}"
    for model, written in DEPRECATED_MODELS.items():
        month, day, year = written.split()
        ends = datetime.strptime(f"{month} {day.rstrip('stndrh,')} {year}", "%B %d %Y").date()
        if table.lookup(model).retires != ends:
            yield f"anthropic: {model} retires on {ends}"
    for word in unknown_words({*get_args(StopReason), *get_args(BetaStopReason)}, table.lookup("")):
        yield f"anthropic: the finish word {word}"
    shapes = Loader().load_service_model("bedrock-runtime", "service-2")["shapes"]
    for word in unknown_words(set(shapes["StopReason"]["enum"]), BedrockLlm.profiles.lookup("")):
        yield f"bedrock: the finish word {word}"


if __name__ == "__main__":
    found = list(gaps())
    print("\n".join(found) or "The tables of Anthropic and Bedrock lack nothing that the SDKs know.")
    sys.exit(1 if found else 0)
