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
    rest = None if read is None or total is None else total - read
    if rest != written:
        if answer is None:
            written = count(answer_key, _KEYS) or thoughts
        elif rest == answer >= (thoughts or 0):
            written = answer  # some replies count the thoughts inside the answer
        elif rest is not None and thoughts is None:
            count("thoughtsTokenCount", _KEYS)
    return Usage(read, written, count("cachedContentTokenCount"), thoughts), rest is None or rest == written


def added(earlier: Usage | None, later: Usage | None) -> Usage | None:
    """The usage of two requests. An input or output count that either lacks stays unknown."""
    if earlier is None or later is None:
        return None

    def both(first: int | None, second: int | None) -> int | None:
        return None if first is None or second is None else first + second

    def either(first: int | None, second: int | None) -> int | None:
        return second if first is None else first + (second or 0)

    return Usage(
        both(earlier.input_tokens, later.input_tokens),
        both(earlier.output_tokens, later.output_tokens),
        either(earlier.cached_tokens, later.cached_tokens),
        either(earlier.reasoning_tokens, later.reasoning_tokens),
    )
