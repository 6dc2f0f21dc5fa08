"""Token counts, under the names of each API and of the servers that imitate it."""

from modelbay import FinishReason, Reply, Usage
from modelbay.wire import Json, drift, holds, optional

_DETAIL_NAMES = {
    "cached": ("cached_tokens", "prompt_cache_hit_tokens", "num_cached_tokens", "cache_read_input_tokens"),
    "written": ("cache_write_tokens", "created_cache_tokens", "cache_creation_input_tokens"),
    "reasoning": ("reasoning_tokens",),
}
_KNOWN = frozenset({"total_tokens", *(name for names in _DETAIL_NAMES.values() for name in names)})
_holds_counts = holds("total_tokens", "prompt_tokens", "input_tokens")


def read_usage(usage: Json, sides: tuple[str, str], details: str, earlier: Usage | None = None) -> Usage:
    """`usage`, whose keys start with `sides`. Counts are running totals: one that it lacks stays as in `earlier`."""
    taken, made = sides
    known = _KNOWN | {f"{taken}_tokens", f"{made}_tokens"}
    input_tokens = optional(usage, f"{taken}_tokens", int, "usage", known)
    output_tokens = optional(usage, f"{made}_tokens", int, "usage", known)
    of_input = optional(usage, f"{taken}_{details}", dict, "usage") or {}
    of_output = optional(usage, f"{made}_{details}", dict, "usage") or {}
    reasoning = _detail("reasoning", of_output, usage)
    if input_tokens is not None and output_tokens is not None:
        if input_tokens < 0 or output_tokens < 0:
            raise drift("usage", "has a negative count", usage)
        # Some servers leave reasoning or audio out of its side, and count it in the total alone.
        total = usage.get("total_tokens")
        if type(total) is int and (uncounted := total - input_tokens - output_tokens):
            if uncounted == reasoning:
                output_tokens += uncounted
            elif uncounted == of_input.get("audio_tokens"):
                input_tokens += uncounted
    counts = (
        input_tokens,
        output_tokens,
        _detail("cached", of_input, usage),
        reasoning,
        _detail("written", of_input, usage),
    )
    if earlier is None:
        return Usage(*counts)
    names = Usage.__struct_fields__[: len(counts)]
    return earlier.replace(**{name: count for name, count in zip(names, counts, strict=True) if count is not None})


def excuse_safety_stop(reply: Reply, last: Json) -> None:
    """Let a safety stop go without counts, unless the reply's `last` document has them under another name."""
    if reply.finish_reason is FinishReason.SAFETY:
        reply.require_usage &= reply.usage is None and any(map(_holds_counts, last.values()))


def _detail(kind: str, details: Json, usage: Json) -> int | None:
    for name in _DETAIL_NAMES[kind]:
        count = details.get(name, usage.get(name))
        if type(count) is int:
            return count
    return None
