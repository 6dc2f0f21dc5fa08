"""What a request used."""

from collections.abc import Iterable

from ._value import Value


class Usage(Value, frozen=True):
    """Counts as the vendor reports them. `None` is unknown, never zero.

    Attributes:
        input_tokens: All of the prompt, cache reads and writes included.
        output_tokens: All that was generated, reasoning included.
        cache_write_tokens: All that was written to the cache, for any lifetime.
        long_cache_write_tokens: The part of that with the longer lifetime, which costs more.
        searches: Web searches that the vendor ran, or the search units that a reranker bills.
    """

    input_tokens: int | None = None
    output_tokens: int | None = None
    cached_tokens: int | None = None
    reasoning_tokens: int | None = None
    cache_write_tokens: int | None = None
    long_cache_write_tokens: int | None = None
    searches: int | None = None

    @property
    def total_tokens(self) -> int | None:
        """Input and output together, or `None` if either is unknown."""
        if self.input_tokens is None or self.output_tokens is None:
            return None
        return self.input_tokens + self.output_tokens

    @classmethod
    def sum_of(cls, parts: Iterable["Usage | None"]) -> "Usage | None":
        """The usage of several requests together. Input or output that is unknown for one is unknown for all."""
        given = list(parts)
        known = [part for part in given if part is not None]
        if not known or len(known) < len(given):
            return None
        sums: dict[str, int] = {}
        for name in cls.__struct_fields__:
            counts = [getattr(part, name) for part in known if getattr(part, name) is not None]
            if len(counts) == len(known) or (counts and name not in ("input_tokens", "output_tokens")):
                sums[name] = sum(counts)
        return cls(**sums)

    def since(self, earlier: "Usage") -> "Usage":
        """What this running total has gained on an `earlier` one."""
        counts = {name: getattr(self, name) for name in self.__struct_fields__}
        return Usage(**{name: max(n - (getattr(earlier, name) or 0), 0) for name, n in counts.items() if n is not None})
