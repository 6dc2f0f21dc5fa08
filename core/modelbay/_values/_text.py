"""Text for messages that people read."""

from collections.abc import Iterable


def printable(text: str) -> str:
    """`text` on one line, with control characters escaped, so that a log or terminal shows it as text."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in " ".join(text.split()))


def suggestion(word: str, choices: Iterable[str]) -> str:
    """A "Did you mean" sentence for the nearest choice, or "" when none is near."""
    from difflib import get_close_matches

    by_lower_case = {choice.lower(): choice for choice in choices}
    nearest = get_close_matches(word[:200].lower(), by_lower_case, n=1)
    return f"Did you mean {by_lower_case[nearest[0]]!r}?" if nearest else ""
