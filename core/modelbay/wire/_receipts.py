"""What a response's head says for the vendor's support and about its rate limits."""

from modelbay._calls import Call

from ._transport import HttpResponse

#: In the order of preference: a gateway's or CDN's id serves only where the vendor sends none.
_REQUEST_ID_HEADERS = (
    "x-request-id",
    "request-id",
    "x-amzn-requestid",
    "apim-request-id",
    "x-ms-request-id",
    "x-goog-request-id",
    "mistral-correlation-id",
    "x-generation-id",
    "x-ds-trace-id",
    "cf-ray",
)
_PREFERENCE = {name: rank for rank, name in enumerate(_REQUEST_ID_HEADERS)}
_MAX_VALUE_CHARS = 200
_MAX_RATE_LIMIT_HEADERS = 32


def note_receipt(response: HttpResponse, call: Call) -> None:
    ids: dict[str, str] = {}
    limits: dict[str, str] = {}
    for written_name, value in response.headers.items():
        name = written_name.lower()
        if name in _PREFERENCE:
            ids[name] = value
        elif ("ratelimit" in name or name.startswith("retry-after")) and len(limits) < _MAX_RATE_LIMIT_HEADERS:
            limits[name] = value[:_MAX_VALUE_CHARS]
    call.status = response.status
    call.rate_limits = limits or None
    call.request_id = ids[min(ids, key=_PREFERENCE.__getitem__)][:_MAX_VALUE_CHARS] if ids else None
