"""AWS's errors as errors of the common tree."""

from collections.abc import Mapping

from modelbay import CallError
from modelbay.wire import error_fields, reported_status, seconds, vendor_error

#: The status that an exception inside a stream stands for. Names are in lower case, as the two places differ.
_STATUSES = {
    "validationexception": 400,
    "accessdeniedexception": 403,
    "resourcenotfoundexception": 404,
    "modeltimeoutexception": 408,
    "modelstreamerrorexception": 424,
    "throttlingexception": 429,
    "modelnotreadyexception": 429,
    "internalserverexception": 500,
    "serviceunavailableexception": 503,
}


def classify(status: int, document: object, headers: Mapping[str, str]) -> CallError | None:
    fields = error_fields(document)
    named = headers.get("x-amzn-errortype")
    if fields is None and named is None:
        return None
    message, error = fields or ("no message", {})
    name = str(named or error.get("code") or error.get("__type") or "").partition(":")[0].rpartition("#")[2]
    if status < 400:
        status = _STATUSES.get(name.lower()) or reported_status(status, error)
    if original := error.get("originalMessage"):
        message = f"{message} ({original})"
    delay = seconds(headers.get("x-amz-retry-after"), 0.001)
    return vendor_error(status, message, code=name, retry_after=delay)
