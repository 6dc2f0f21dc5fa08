"""Taking secrets out of text."""

import re
from collections.abc import Iterable

#: So much of the start of a key is enough to recognise it by.
_TELLING_CHARS = 24


def redact(text: str, values: Iterable[str]) -> str:
    """`text` without the values, in the forms in which servers echo them."""
    from json import dumps
    from urllib.parse import quote

    values = sorted(values, key=len, reverse=True)
    for value in values:
        # After a scheme such as "Bearer", the token may come back alone.
        for secret in {value, value.rpartition(" ")[2]} if value.isprintable() else {value}:
            escaped = dumps(secret)[1:-1]
            for form in dict.fromkeys((secret, escaped, escaped.replace("/", "\\/"), quote(secret, safe=""))):
                # A dummy key such as "x" would otherwise blank out parts of ordinary words.
                pattern = re.escape(form) if len(form) >= 8 else rf"(?<!\w){re.escape(form)}(?!\w)"
                text = re.sub(pattern, "***", text)
    for value in values:
        # A long key may have been cut short. This comes last, since two keys may start alike.
        if value.isprintable() and len(token := value.rpartition(" ")[2]) > _TELLING_CHARS:
            text = re.sub(re.escape(token[:_TELLING_CHARS]) + r"[\w.+/=-]*", "***", text)
    return text
