"""Token counts, under the names of each API and of the servers that imitate it."""

from modelbay import FinishReason, Reply, Usage
from modelbay.wire import Json, drift, holds, optional

_CACHED = ("cached_tokens", "prompt_cache_hit_tokens", "num_cached_tokens", "cache_read_input_tokens")
_WRITTEN = ("cache_write_tokens", "created_cache_tokens", "cache_creation_input_tokens")
_REASONING = ("reasoning_tokens",)
#: Where the usage has the number of web searches: an object, and its key.
_SEARCH_COUNTS = {
    "server_tool_use": "web_search_requests",
    "server_tool_use_details": "web_search_requests",
    "server_side_tool_usage_details": "web_search_calls",
}
_SEARCH_KEYS = frozenset({*_SEARCH_COUNTS, "num_search_queries"})
_holds_counts = holds("total_tokens", "prompt_tokens", "input_tokens")


class UsageKeys:
    """One API's names for the input and output counts, and for the objects that break them down."""

    def __init__(self, input: str, output: str, input_details: str, output_details: str) -> None:
        self.input, self.output = input, output
        self.input_details, self.output_details = input_details, output_details
        self.known = {input, output, "total_tokens", "num_search_queries", *_CACHED, *_WRITTEN, *_REASONING}


CHAT_USAGE = UsageKeys("prompt_tokens", "completion_tokens", "prompt_tokens_details", "completion_tokens_details")
RESPONSES_USAGE = UsageKeys("input_tokens", "output_tokens", "input_tokens_details", "output_tokens_details")
REALTIME_USAGE = UsageKeys("input_tokens", "output_tokens", "input_token_details", "output_token_details")


def read_usage(usage: Json, keys: UsageKeys, earlier: Usage | None = None) -> Usage:
    """A reply's counts. In a stream they are running totals, so one that `usage` lacks stays as in `earlier`."""
    input_tokens = optional(usage, keys.input, int, "usage", keys.known)
    output_tokens = optional(usage, keys.output, int, "usage", keys.known)
    of_input = optional(usage, keys.input_details, dict, "usage") or {}
    of_output = optional(usage, keys.output_details, dict, "usage") or {}
    # Some servers have the details beside the counts.
    reasoning = _first_count(_REASONING, usage | of_output)
    about_input = usage | of_input
    cached, written = _first_count(_CACHED, about_input), _first_count(_WRITTEN, about_input)
    if input_tokens is not None and output_tokens is not None:
        if input_tokens < 0 or output_tokens < 0:
            raise drift("usage", "has a negative count", usage)
        # Some servers count reasoning, audio or cached tokens in the total alone. Gemini does not even say which.
        total = usage.get("total_tokens")
        uncounted = total - input_tokens - output_tokens if type(total) is int else 0
        if uncounted > 0:
            if uncounted != reasoning and uncounted in (of_input.get("audio_tokens"), (cached or 0) + (written or 0)):
                input_tokens += uncounted
            else:
                output_tokens += uncounted
    lifetimes = optional(of_input, "cache_write_tokens_details", dict, "usage")
    written_long = optional(lifetimes, "ttl_12h_tokens", int, "usage") if lifetimes else None
    searches = None if _SEARCH_KEYS.isdisjoint(usage) else _searches(usage)
    counts = (input_tokens, output_tokens, cached, reasoning, written, written_long, searches)
    if earlier is None:
        return Usage(*counts)
    names = Usage.__struct_fields__[: len(counts)]
    return earlier.replace(**{name: count for name, count in zip(names, counts, strict=True) if count is not None})


def waive_usage_for_safety_stop(reply: Reply, last: Json) -> None:
    """Let a safety stop go without counts, unless the reply's `last` document has them under another name."""
    if reply.finish_reason is FinishReason.SAFETY:
        is_renamed = reply.usage is None and any(map(_holds_counts, last.values()))
        if not is_renamed:
            reply.require_usage = False


def _searches(usage: Json) -> int | None:
    for holder, key in _SEARCH_COUNTS.items():
        if holder in usage and type(usage[holder]) is dict:
            return optional(usage[holder], key, int, f"usage.{holder}")
    return optional(usage, "num_search_queries", int, "usage")


def _first_count(names: tuple[str, ...], counts: Json) -> int | None:
    for name in names:
        if name in counts and type(counts[name]) is int:
            return int(counts[name])
    return None
