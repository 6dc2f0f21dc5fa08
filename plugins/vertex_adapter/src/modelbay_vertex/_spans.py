"""Google's spans count bytes of UTF-8, and ours count characters."""

from bisect import bisect_left
from collections.abc import Iterable, Sequence
from itertools import accumulate

#: How far from its stated place a passage is looked for, in characters.
_NEARBY = 2000

Span = tuple[int, int] | tuple[None, None]


class Spans:
    """Finds spans in the whole text of an answer."""

    def __init__(self, text: str) -> None:
        self._text = text
        #: The offset in bytes of each character, and of the end.
        self._offsets: Sequence[int] = range(len(text) + 1)
        if not text.isascii():
            self._offsets = list(accumulate((len(character.encode()) for character in text), initial=0))

    def find(self, start: int, end: int, passage: str | None, origins: Iterable[int]) -> Span:
        """The characters that the bytes from `start` to `end` stand for, or `None` twice if that is not certain.

        Args:
            passage: What Google says is there. Its offsets are sometimes a little off.
            origins: The characters that Google may be counting from, the likeliest first.
        """
        offsets = self._offsets
        guesses = []
        for origin in origins:
            first, last = offsets[origin] + start, offsets[origin] + end
            begins, ends = bisect_left(offsets, first), bisect_left(offsets, last)
            if passage and self._text.startswith(passage, begins):
                return begins, begins + len(passage)
            if not passage and begins < ends < len(offsets) and (offsets[begins], offsets[ends]) == (first, last):
                return begins, ends
            guesses.append(begins)
        return self._near(guesses, passage) if passage else (None, None)

    def _near(self, guesses: list[int], passage: str) -> Span:
        for guess in guesses:
            window = max(guess - _NEARBY, 0), guess + len(passage) + _NEARBY
            if self._text.count(passage, *window) == 1:
                begins = self._text.index(passage, *window)
                return begins, begins + len(passage)
        return None, None
