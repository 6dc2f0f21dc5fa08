"""OpenTelemetry spans and metrics for modelbay's calls."""

from modelbay import Observer, hookimpl

from ._observer import OtelObserver

__all__ = ["OtelObserver"]


@hookimpl
def modelbay_observer() -> Observer:
    return OtelObserver()
