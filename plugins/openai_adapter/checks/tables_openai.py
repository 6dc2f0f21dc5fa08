"""Lists the models, finish words and retirement dates that the installed openai SDK has and our table lacks.

    python plugins/openai_adapter/checks/tables_openai.py

Exit status 0 means that there are none.
"""

import datetime
import inspect
import re
import sys
from collections.abc import Iterator
from typing import Any, get_args

from openai.types.chat.chat_completion import Choice
from openai.types.responses.response import IncompleteDetails
from openai.types.shared import chat_model

from modelbay_openai import ChatLlm

#: The table leaves out the models that ended before this.
OLDEST = datetime.date(2026, 7, 1)


def profile(model: str) -> Any:
    return ChatLlm.profiles.lookup(model, "openai")


def words(annotation: object) -> Iterator[str]:
    for argument in get_args(annotation):
        yield from [argument] if isinstance(argument, str) else words(argument)


def lacking() -> Iterator[str]:
    retired = set()
    for names, day in re.findall(
        r'- ("[^:]+"):\s+Announced\s+shutdown\s+date:\s+([\d-]+)', inspect.getsource(chat_model)
    ):
        date = datetime.date.fromisoformat(day)
        for model in re.findall(r'"(.+?)"', names):
            retired.add(model)
            if date >= OLDEST and profile(model).retires != date:
                yield f"{model} retires on {date}"
    if not retired:
        yield "the SDK no longer lists its retirement dates where this script looks"
    for model in words(chat_model.ChatModel):
        if model not in retired and profile(model).capabilities == profile("unknown").capabilities:
            yield f"the model {model}"
    reasons = [f"incomplete:{word}" for word in words(IncompleteDetails.model_fields["reason"].annotation)]
    for word in (*words(Choice.model_fields["finish_reason"].annotation), *reasons):
        if word not in profile("unknown").finish_reasons:
            yield f"the finish word {word}"


if __name__ == "__main__":
    found = list(lacking())
    print("\n".join(found) or "openai: nothing new")
    sys.exit(1 if found else 0)
