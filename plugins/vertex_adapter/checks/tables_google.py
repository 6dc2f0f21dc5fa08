"""List the models and finish words that the installed google-genai knows and the Gemini table lacks.

The SDK states no retirement dates. Exit status 0 means that nothing is new.
"""

import sys
from fnmatch import fnmatchcase
from typing import get_args

from google.genai import types
from google.genai._gaos.types.interactions.model import Model

from modelbay_vertex import GeminiLlm


def main() -> int:
    table = GeminiLlm.profiles
    profile = table.lookup("")
    known = {*profile.finish_reasons, *profile.failed_endings}
    new = [
        f"finish word {word.value}" for word in (*types.FinishReason, *types.TurnCompleteReason) if word not in known
    ]
    known |= profile.block_reasons.keys()
    new += [f"block reason {word.value}" for word in types.BlockedReason if word not in known]
    levels = {level for row in table.rows for level in row.get("thinking", {}).values()} | {
        "THINKING_LEVEL_UNSPECIFIED"
    }
    new += [f"thinking level {level.value}" for level in types.ThinkingLevel if level not in levels]
    # These say only that a name is Google's.
    vague = {"gemini-*", "gemma-*"}
    patterns = {pattern for row in table.rows for pattern in row.get("models", ())} - vague
    for model in get_args(get_args(Model)[0]):
        if not any(fnmatchcase(model, pattern) for pattern in patterns):
            new.append(f"model {model}")
    print("\n".join(new) or "google: nothing new")
    return 1 if new else 0


if __name__ == "__main__":
    sys.exit(main())
