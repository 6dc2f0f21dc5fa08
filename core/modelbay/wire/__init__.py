"""The toolkit for adapters: HTTP, event streams, response shapes and request helpers."""

from modelbay._calls import ProfileTable
from modelbay._runtime import PerProcess, in_thread, start_thread
from modelbay._values import Block, ErrorRule, Json, Profile, Reply, ToolBlock, encode

from ._auth import Auth, KeyAuth
from ._blocking_llm import BlockingLlm
from ._bodies import path_segment, translate_settings
from ._drift import drift, optional, required, unknown_keys
from ._errors import error_fields, reported_status, seconds, vendor_error
from ._history import fit_history, split_system
from ._http_llm import HttpLlm
from ._json_lines import JsonLines
from ._options import HttpOptions, HttpUrl
from ._reader import MISREAD, parse_json
from ._renames import Place, Renames, holds, is_text
from ._schemas import (
    SchemaPath,
    cached_declarations,
    cached_rewrite,
    follow_ref,
    inline_root,
    map_subschemas,
    move_refs,
    schema_instruction,
    with_instruction,
    wrap_schema,
)
from ._shapes import ResponseShape
from ._single_flight import SingleFlight
from ._sse import Event, Framing, SseParser
from ._text_files import files_as_text
from ._trace import Exchange, NotSentError, trace
from ._transport import HttpRequest, HttpResponse, Transport, read_body
from ._websocket import WebSocket

__all__ = [
    "MISREAD",
    "Auth",
    "Block",
    "BlockingLlm",
    "ErrorRule",
    "Event",
    "Exchange",
    "Framing",
    "HttpLlm",
    "HttpOptions",
    "HttpRequest",
    "HttpResponse",
    "HttpUrl",
    "Json",
    "JsonLines",
    "KeyAuth",
    "NotSentError",
    "PerProcess",
    "Place",
    "Profile",
    "ProfileTable",
    "Renames",
    "Reply",
    "ResponseShape",
    "SchemaPath",
    "SingleFlight",
    "SseParser",
    "ToolBlock",
    "Transport",
    "WebSocket",
    "cached_declarations",
    "cached_rewrite",
    "drift",
    "encode",
    "error_fields",
    "files_as_text",
    "fit_history",
    "follow_ref",
    "holds",
    "in_thread",
    "inline_root",
    "is_text",
    "map_subschemas",
    "move_refs",
    "optional",
    "parse_json",
    "path_segment",
    "read_body",
    "reported_status",
    "required",
    "schema_instruction",
    "seconds",
    "split_system",
    "start_thread",
    "trace",
    "translate_settings",
    "unknown_keys",
    "vendor_error",
    "with_instruction",
    "wrap_schema",
]
