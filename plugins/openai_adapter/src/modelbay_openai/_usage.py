"""Token counts, under the names of each API and of the servers that imitate it."""

from modelbay import FinishReason, Reply, Usage
from modelbay.wire import Json, drift, holds, optional

_DETAIL_NAMES = {
    "cached": ("cached_tokens", "prompt_cache_hit_tokens", "num_cached_tokens", "cache_read_input_tokens"),
    "written": ("cache_write_tokens", "created_cache_tokens", "cache_creation_input_tokens"),
    "reasoning": ("reasoning_tokens",),
}
#: Where the usage has the number of web searches: an object, and its key.
_SEARCH_COUNTS = {
    "server_tool_use": "web_search_requests",
    "server_tool_use_details": "web_search_requests",
    "server_side_tool_usage_details": "web_search_calls",
}
_KNOWN = frozenset(
    {"total_tokens", "num_search_queries", *(name for names in _DETAIL_NAMES.values() for name in names)}
)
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
    cached, written = _detail("cached", of_input, usage), _detail("written", of_input, usage)
    if input_tokens is not None and output_tokens is not None:
        if input_tokens < 0 or output_tokens < 0:
            raise drift("usage", "has a negative count", usage)
        # Some servers count reasoning, audio or cached tokens in the total alone. Gemini does not even say which.
        total = usage.get("total_tokens")
        if type(total) is int and (uncounted := total - input_tokens - output_tokens) > 0:
            if uncounted != reasoning and uncounted in (of_input.get("audio_tokens"), (cached or 0) + (written or 0)):
                input_tokens += uncounted
            else:
                output_tokens += uncounted
    lifetimes = optional(of_input, "cache_write_tokens_details", dict, "usage")
    written_long = optional(lifetimes, "ttl_12h_tokens", int, "usage") if lifetimes else None
    counts = (input_tokens, output_tokens, cached, reasoning, written, written_long, _searches(usage))
    if earlier is None:
        return Usage(*counts)
    names = Usage.__struct_fields__[: len(counts)]
    return earlier.replace(**{name: count for name, count in zip(names, counts, strict=True) if count is not None})


def excuse_safety_stop(reply: Reply, last: Json) -> None:
    """Let a safety stop go without counts, unless the reply's `last` document has them under another name."""
    if reply.finish_reason is FinishReason.SAFETY:
        reply.require_usage &= reply.usage is None and any(map(_holds_counts, last.values()))


def _searches(usage: Json) -> int | None:
    for holder, key in _SEARCH_COUNTS.items():
        if holder in usage and type(usage[holder]) is dict:
            return optional(usage[holder], key, int, f"usage.{holder}")
    return optional(usage, "num_search_queries", int, "usage")


def _detail(kind: str, details: Json, usage: Json) -> int | None:
    for name in _DETAIL_NAMES[kind]:
        count = details.get(name, usage.get(name))
        if type(count) is int:
            return count
    return None
