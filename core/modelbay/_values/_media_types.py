"""Tells the MIME type of a file."""

import re

# The spellings that vendors accept.
_USUAL_NAMES = {"audio/x-wav": "audio/wav", "audio/x-flac": "audio/flac", "image/apng": "image/png"}
_TEXT_TYPE = re.compile(r"text/.*|application/(.+\+)?(json|xml|yaml)")
_CONTROL_BYTES = re.compile(rb"[\x00-\x08\x0e-\x1a\x1c-\x1f]")
# These have no signature, so that their first bytes may look like anything.
_RAW_SOUND = ("audio/pcm", "audio/l16", "audio/basic")


def type_from_name(name: str) -> str | None:
    from mimetypes import guess_type

    mime_type, compression = guess_type(name)
    return None if mime_type is None or compression else _USUAL_NAMES.get(mime_type, mime_type)


def type_from_bytes(data: bytes, claimed: str | None) -> str | None:
    """The type by the bytes. What a name or header has `claimed` decides only what they leave open."""
    from filetype import guess_mime

    claimed = (claimed or "").replace("application/octet-stream", "")
    if claimed.lower().startswith(_RAW_SOUND):
        return claimed
    found: str | None = guess_mime(data) if data else None
    # Text may begin like a signature, as "BMW" does like a bitmap. An image that is text is SVG, or a failed download.
    claims_media = claimed.startswith(("image/", "audio/", "application/pdf"))
    if found != "application/pdf" and not claims_media and _is_text(data):
        plain = claimed.partition(";")[0]
        return plain if _TEXT_TYPE.fullmatch(plain) else "text/plain"
    if found is None:
        return claimed or None
    # One container holds many things: a zip may be a document, and MP4 or WebM may have sound alone.
    if found == "application/zip" and claimed.startswith("application/vnd."):
        return claimed
    if found.startswith("video/") and claimed.startswith("audio/"):
        return found.replace("video/", "audio/")
    return _USUAL_NAMES.get(found, found)


def _is_text(data: bytes) -> bool:
    if _CONTROL_BYTES.search(data):
        return False
    try:
        data.decode()
    except UnicodeDecodeError:
        return False
    return True
