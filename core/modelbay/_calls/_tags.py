"""A caller's own labels on a call, such as a customer's id. They go to observers and wrappers, never to a vendor."""

import re
from collections.abc import Mapping

from modelbay._values import UsageError

Tags = Mapping[str, str]

MAX_TAGS = 16
MAX_TAG_CHARS = 256
_KEY = re.compile(r"[A-Za-z0-9_.-]{1,64}")


def checked_tags(tags: object) -> dict[str, str]:
    """A copy, which later changes to the caller's mapping do not reach."""
    if not isinstance(tags, Mapping) or len(tags) > MAX_TAGS:
        raise UsageError(f"tags are a mapping of at most {MAX_TAGS} strings, such as {{'customer': 'c-17'}}")
    for key, value in tags.items():
        if not (isinstance(key, str) and _KEY.fullmatch(key)):
            raise UsageError(f"a tag's name has 1 to 64 letters, digits, dots, hyphens or underscores, not {key!r:.80}")
        if not (isinstance(value, str) and 0 < len(value) <= MAX_TAG_CHARS):
            raise UsageError(
                f"the tag {key!r} takes a string of 1 to {MAX_TAG_CHARS} characters; use str() on a number"
            )
        try:
            value.encode()
        except UnicodeEncodeError:
            raise UsageError(f"the tag {key!r} holds half of a surrogate pair, which no log could store") from None
    return dict(tags)
