"""Tools for testing applications and adapters. The pytest suite for adapters is `modelbay.testing.conformance`."""

from ._fake import Answer, FakeLlm
from ._isolated import isolated_registry
from ._recorder import record
from ._recording import Expected, ExpectedCall, Recording, load_recordings
from ._scaffold import new_plugin
from ._vendor import Canned, LoopbackVendor, Received

__all__ = [
    "Answer",
    "Canned",
    "Expected",
    "ExpectedCall",
    "FakeLlm",
    "LoopbackVendor",
    "Received",
    "Recording",
    "isolated_registry",
    "load_recordings",
    "new_plugin",
    "record",
]
