"""Tools for testing applications and adapters, on loopback only."""

from ._vendor import Canned, LoopbackVendor, Received

__all__ = [
    "Canned",
    "LoopbackVendor",
    "Received",
]
