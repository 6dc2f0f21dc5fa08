"""Sends a text file as text, where the vendor takes no such file."""

import codecs
import re
from collections.abc import Callable, Sequence

from modelbay._values import InvalidRequestError, Media, Message, Part, Text, ToolResult, encode

_TEXT_TYPE = re.compile(
    r"text/.+|message/rfc822|application/(.+\+(json|xml|yaml)|(x-)?"
    r"(json|jsonl|ndjson|jsonlines|xml|yaml|toml|csv|sql|graphql|javascript|typescript|sh|shellscript|tex|latex))"
)
_CHARSET = re.compile(r';\s*charset="?([\w.:-]{1,40})', re.IGNORECASE)
#: Python's codecs for host names, whose time is quadratic.
_NO_CHARSETS = ("punycode", "idna")


def files_as_text(messages: Sequence[Message], takes_file: Callable[[Media], bool]) -> list[Message]:
    """The messages, with text in place of each text file that `takes_file` refuses. A URL is left as it is."""

    def goes_as_text(media: Media) -> bool:
        return media.data is not None and bool(_TEXT_TYPE.fullmatch(_bare_type(media))) and not takes_file(media)

    def fit(part: Part) -> Part:
        if type(part) is Media and goes_as_text(part):
            return Text(_labelled(part))
        if type(part) is ToolResult and (texts := [_labelled(media) for media in part.media if goes_as_text(media)]):
            others = [media for media in part.media if not goes_as_text(media)]
            return part.replace(content="".join([part.content, *texts]), media=others)
        return part

    fitted = list(messages)
    for index, message in enumerate(messages):
        for part in message.parts:
            if type(part) is Media or (type(part) is ToolResult and part.media):
                fitted[index] = message.replace(parts=tuple(map(fit, message.parts)))
                break
    return fitted


def _bare_type(media: Media) -> str:
    return media.mime_type.partition(";")[0].strip().lower()


def _labelled(media: Media) -> str:
    name = f" name={encode(media.filename).decode()}" if media.filename else ""
    return f"\n<file{name} type={encode(_bare_type(media)).decode()}>\n{_decoded(media)}\n</file>\n"


def _decoded(media: Media) -> str:
    data = media.data or b""
    stated = _CHARSET.search(media.mime_type)
    charset = stated[1] if stated else "utf-8"
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) and not stated:
        charset = "utf-16"
    try:
        if codecs.lookup(charset).name not in _NO_CHARSETS:
            return data.decode(charset).removeprefix("\ufeff")
    except (UnicodeError, LookupError):
        pass
    raise InvalidRequestError(
        f"the text file {(media.filename or media.mime_type)[:80]!r} is not in {charset.upper()}. "
        "State its encoding in its type, as in 'text/csv; charset=windows-1252'"
    )
