"""The record of one attempt."""

from time import time
from typing import Literal

from modelbay._values import CHARS_PER_TOKEN, Attempt, CallError, CapabilityError, LlmResponse, Result, Usage, printable
from modelbay.secrets import redact

from ._adapter import Adapter
from ._call import Call


def record_answer(adapter: Adapter, call: Call, started: float, result: Result) -> None:
    call.attempts.append(_attempt(adapter, call, started, "ok", result))


def record_part(adapter: Adapter, call: Call, started: float, usage_so_far: Usage | None) -> None:
    """Record a request whose answer goes on in a further one."""
    call.usage = usage_so_far
    call.attempts.append(_attempt(adapter, call, started, "ok", None))
    call.recorded_usage, call.usage = usage_so_far, None


def record_failure(adapter: Adapter, call: Call, started: float, error: BaseException, *, sent: bool = True) -> None:
    """Record an attempt that failed or was cancelled, and give a `CallError` its `source` and `partial`."""
    partial = call.reply.partial() if call.reply else None
    if not isinstance(error, Exception):
        call.attempts.append(_attempt(adapter, call, started, "cancelled", partial))
        return
    message = param = None
    if isinstance(error, CallError):
        own_name = adapter.model if adapter.name == adapter.model else f"{adapter.name} ({adapter.model})"
        error.source = error.source or own_name
        error.partial = partial = error.partial or partial
        _redact_receipt(adapter, call)
        error.request_id, error.rate_limits = call.request_id, call.rate_limits
        message, param = error.message, error.param
    connected = not isinstance(error, CallError) or error.connected
    was_sent = sent and not isinstance(error, CapabilityError)
    attempt = _attempt(adapter, call, started, "failed" if was_sent else "skipped", partial)
    call.attempts.append(
        attempt.replace(error_type=type(error).__name__, error=message, param=param, connected=connected)
    )


def _redact_receipt(adapter: Adapter, call: Call) -> None:
    """A server that echoes a refused key may do so in a header too."""
    secrets = list(adapter.values_to_redact())
    if call.request_id:
        call.request_id = printable(redact(call.request_id, secrets))
    if call.rate_limits:
        call.rate_limits = {name: printable(redact(value, secrets)) for name, value in call.rate_limits.items()}


def _attempt(
    adapter: Adapter,
    call: Call,
    started: float,
    outcome: Literal["ok", "failed", "skipped", "cancelled"],
    received: Result | None,
) -> Attempt:
    policy = adapter.policy
    usage = call.usage if received is None else received.usage
    if usage is not None and call.recorded_usage is not None:
        usage = usage.since(call.recorded_usage)
    estimate = None
    has_final_count = outcome == "ok" and usage is not None and usage.output_tokens is not None
    if not has_final_count and isinstance(received, LlmResponse):
        estimate = received.message.characters // CHARS_PER_TOKEN
    return Attempt(
        name=adapter.name,
        provider=policy.provider,
        model=adapter.model,
        outcome=outcome,
        started=started,
        seconds=time() - started,
        usage=usage,
        notes=call.notes,
        owner=call.owner or policy.owner,
        tenant=policy.tenant,
        price=policy.price,
        estimated_output_tokens=estimate,
        request_id=call.request_id,
        status=call.status,
        rate_limits=call.rate_limits,
    )
