"""The conformance suite for adapters. Subclass one of these in a pytest file, under a name that starts with `Test`."""

from ._http import Conformance
from ._provider import InProcessConformance

__all__ = [
    "Conformance",
    "InProcessConformance",
]
