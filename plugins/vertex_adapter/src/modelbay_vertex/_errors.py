"""Google's error bodies. The profile's `errors` give them their class."""

from typing import Any

from modelbay import CallError
from modelbay.wire import Json, error_fields, reported_status, seconds, vendor_error


def google_error(status: int, document: Any) -> CallError | None:
    """The error for a `google.rpc.Status` body, or for the fault of an Apigee proxy."""
    if isinstance(document, dict) and isinstance(fault := document.get("fault"), dict):
        return vendor_error(status, fault["faultstring"], code=fault.get("detail", {}).get("errorcode"))
    fields = error_fields(document)
    if fields is None:
        return None
    message, error = fields
    details = _objects(error.get("details"))
    reason = next((detail["reason"] for detail in details if isinstance(detail.get("reason"), str)), "")
    delay = next((seconds(detail["retryDelay"]) for detail in details if "retryDelay" in detail), None)
    # Only a quota's id tells a daily quota from one that a minute's wait restores.
    violations = [violation for detail in details for violation in _objects(detail.get("violations"))]
    quotas = [str(violation["quotaId"]) for violation in violations if "quotaId" in violation]
    if quotas:
        message = f"over {', '.join(quotas)}: {message}"
    return vendor_error(reported_status(status, error), message, code=reason or error.get("status"), retry_after=delay)


def _objects(value: object) -> list[Json]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []
