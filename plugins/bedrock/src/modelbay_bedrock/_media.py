"""Media as Converse blocks."""

from modelbay import CapabilityError, Media
from modelbay.wire import Json

_OFFICE = "application/vnd.openxmlformats-officedocument"
_FORMATS = {
    "image/png": "png",
    "image/jpeg": "jpeg",
    "image/gif": "gif",
    "image/webp": "webp",
    "application/pdf": "pdf",
    "application/json": "txt",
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


def media_block(media: Media, number: int) -> Json:
    """A document is named by its `number`: names must differ, and the model reads them."""
    mime_type = media.mime_type.partition(";")[0].strip().lower()
    kind = mime_type.partition("/")[0]
    form = _FORMATS.get(mime_type, "txt" if kind == "text" else None)
    if form is None:
        raise CapabilityError(f"Converse has no format for {mime_type[:80]!r}; convert the file")
    source: Json
    if media.url is None:
        source = {"bytes": media.data}
    elif media.url.startswith("s3://"):
        source = {"s3Location": {"uri": media.url}}
    else:
        raise CapabilityError("Converse fetches only s3:// URLs; pass the media's bytes as `data`")
    if kind in ("image", "video", "audio"):
        return {kind: {"format": form, "source": source}}
    return {"document": {"format": form, "name": f"document {number}", "source": source}}
