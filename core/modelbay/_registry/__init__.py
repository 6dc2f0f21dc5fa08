"""From a name to one shared model, and the boot that fills the registry from a catalog."""

from ._boot import Boot
from ._load import load
from ._probe import ProbeResult
from ._registry import LlmRegistry

__all__ = [
    "Boot",
    "LlmRegistry",
    "ProbeResult",
    "load",
]
