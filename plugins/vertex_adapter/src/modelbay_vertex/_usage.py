"""Token counts."""

from modelbay import Usage
from modelbay.wire import Json, optional

_PATH = "usageMetadata"
_KEYS = frozenset(
    {
        "promptTokenCount",
        "candidatesTokenCount",
        "responseTokenCount",
        "thoughtsTokenCount",
        "toolUsePromptTokenCount",
        "cachedContentTokenCount",
        "totalTokenCount",
    }
)


def read_usage(counts: Json) -> tuple[Usage | None, bool]:
    """The usage, and whether the vendor's total agrees with it.

    Google leaves out a count of zero, so an absent count is zero where the total bears that out.
    """

    def count(key: str, known: frozenset[str] | None = None) -> int | None:
        return optional(counts, key, int, _PATH, known)

    answer_key = "responseTokenCount" if "responseTokenCount" in counts else "candidatesTokenCount"
    prompt, answer = count("promptTokenCount", _KEYS), count(answer_key)
    thoughts, total = count("thoughtsTokenCount"), count("totalTokenCount")
    if prompt is None and answer is None and thoughts is None:
        return None, True
    read = None if prompt is None else prompt + (count("toolUsePromptTokenCount") or 0)
    written: int | None = (answer or 0) + (thoughts or 0)
    # What the total leaves for the output.
    rest = None if read is None or total is None else total - read
    if rest != written:
        if answer is None:
            written = count(answer_key, _KEYS) or thoughts
        elif rest == answer >= (thoughts or 0):
            written = answer  # some replies count the thoughts inside the answer
        elif rest is not None and thoughts is None:
            count("thoughtsTokenCount", _KEYS)  # raises if it has been renamed
    return Usage(read, written, count("cachedContentTokenCount"), thoughts), rest is None or rest == written
