"""Media as Converse blocks."""

from modelbay import CapabilityError, InvalidRequestError, Media
from modelbay.wire import Json

_OFFICE = "application/vnd.openxmlformats-officedocument"
_FORMATS = {
    "image/png": "png",
    "image/jpeg": "jpeg",
    "image/gif": "gif",
    "image/webp": "webp",
    "application/pdf": "pdf",
    "application/json": "txt",
    "application/xml": "txt",
    "application/yaml": "txt",
    "application/msword": "doc",
    "application/vnd.ms-excel": "xls",
    f"{_OFFICE}.wordprocessingml.document": "docx",
    f"{_OFFICE}.spreadsheetml.sheet": "xlsx",
    "text/csv": "csv",
    "text/html": "html",
    "text/markdown": "md",
    "video/3gpp": "three_gp",
    "video/mp4": "mp4",
    "video/mpeg": "mpeg",
    "video/quicktime": "mov",
    "video/webm": "webm",
    "video/x-flv": "flv",
    "video/x-matroska": "mkv",
    "video/x-ms-wmv": "wmv",
    "audio/aac": "aac",
    "audio/flac": "flac",
    "audio/mp3": "mp3",
    "audio/mp4": "mp4",
    "audio/mpeg": "mp3",
    "audio/ogg": "ogg",
    "audio/opus": "opus",
    "audio/pcm": "pcm",
    "audio/wav": "wav",
    "audio/webm": "webm",
    "audio/x-m4a": "m4a",
    "audio/x-matroska": "mka",
}


def media_format(media: Media) -> str | None:
    mime_type = media.mime_type.partition(";")[0].strip().lower()
    return _FORMATS.get(mime_type, "txt" if mime_type.startswith("text/") else None)


def media_block(media: Media, number: int, cited: bool | None) -> Json:
    """A document is named by its `number`: names must differ, and the model reads them."""
    kind = media.mime_type.partition("/")[0].strip().lower()
    form = media_format(media)
    if form is None:
        raise CapabilityError(f"Converse has no format for {media.mime_type[:80]!r}; convert the file")
    source: Json
    if media.url is None:
        source = {"bytes": media.data}
    elif media.url.startswith("s3://"):
        source = {"s3Location": {"uri": media.url}}
    else:
        raise CapabilityError("Converse fetches only s3:// URLs; pass the media's bytes as `data`")
    if kind in ("image", "video", "audio"):
        return {kind: {"format": form, "source": source}}
    document = {"format": form, "name": f"document {number}", "source": source}
    return {"document": document | _citable(media, form) if cited else document}


def _citable(media: Media, form: str) -> Json:
    """The fields of a document that can be cited, which only a PDF and plain text can."""
    if media.data is None or form not in ("pdf", "txt", "csv", "html", "md"):
        raise CapabilityError("Converse cites only PDFs and text files that are passed as bytes; convert the file")
    fields: Json = {"citations": {"enabled": True}}
    if form == "pdf":
        return fields
    try:
        return fields | {"format": "txt", "source": {"text": media.data.decode()}}
    except UnicodeDecodeError:
        raise InvalidRequestError("a text document must be UTF-8") from None
