"""Reads the errors of these servers. The profile's rules then tell apart those that share a status."""

import re
from collections.abc import Mapping
from typing import Any

from modelbay import Call, CallError, TruncatedStreamError
from modelbay.wire import HttpLlm, Json, error_fields, is_text, seconds, vendor_error

_DELAY = r"(?:try again in|retry after) (?:(\d+)m)?(\d+(?:\.\d+)?) ?(ms|s|seconds?)\b"
NO_ENDING_FIX = "If this server never sends one, set the option `require_terminal_event: false`"


def read_error(status: int, document: Any, headers: Mapping[str, str]) -> CallError | None:
    """The error in `document`, flat or nested, or `None` if it holds none."""
    fields = error_fields(document)
    if fields is None:
        return None
    message, holder = fields
    codes = [code for code in (holder.get("code"), holder.get("type")) if is_text(code) and code != "error"]
    if status < 400:
        status = _stated_status(holder) or status
    metadata = holder.get("metadata")
    if isinstance(metadata, dict) and metadata.get("raw"):
        # A gateway's own message only says that the provider behind it failed.
        message = f"{message}: {metadata['raw']}"
    # The error's `type` is appended for the profile's rules to match, unless it only repeats the code or the status.
    if len(set(codes)) == 2 and (status < 400 or codes[1] != "invalid_request_error"):
        message = f"{message} ({codes[1]})"
    delay = None if "retry-after" in headers or "retry-after-ms" in headers else _delay_in(message)
    return vendor_error(status, message, code=next(iter(codes), None), retry_after=delay)


def failure(error: object, otherwise: str, code: str | None = None) -> CallError:
    """The error for a failure that a 200 reports, where `error` is the vendor's object, if it gave one."""
    return read_error(200, {"error": error}, {}) or vendor_error(200, otherwise, code=code)


async def post(llm: HttpLlm[Any], url: str, body: Json, call: Call, kind: Any = None) -> Any:
    """The JSON that another endpoint of the server answers. A gateway may report an error with a 200."""
    document = await llm.fetch("POST", url, body, call=call, kind=kind)
    if type(document) is dict and document.get("error"):
        error = llm.clean(llm.profile.classify(failure(document["error"], "the request failed")))
        del document  # it may echo the key, and this frame is in the error's traceback
        raise error
    return document


def cut_short() -> CallError:
    return TruncatedStreamError(f"the stream ended before its terminal event. {NO_ENDING_FIX}")


def _delay_in(message: str) -> float | None:
    """The seconds in a hint such as "try again in 1m2.5s"."""
    hint = re.search(_DELAY, message, re.IGNORECASE)
    if hint is None:
        return None
    minutes, amount, unit = hint.groups()
    return seconds(60 * float(minutes or 0) + float(amount) / (1000 if unit.lower() == "ms" else 1))


def _stated_status(holder: Json) -> int | None:
    stated = (holder.get(key) for key in ("code", "status_code", "status"))
    return next((int(str(status)) for status in stated if re.fullmatch(r"[45]\d\d", str(status))), None)
