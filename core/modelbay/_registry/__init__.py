"""From a name to one shared model, and the boot that fills the registry from a catalog: check, build, swap."""

from ._adapters import Adapters
from ._boot import Boot
from ._command import Command, run_command
from ._load import load, start
from ._probe import ProbeResult
from ._recipe import Recipe
from ._registry import LlmRegistry, NamesOnly

__all__ = [
    "Adapters",
    "Boot",
    "Command",
    "LlmRegistry",
    "NamesOnly",
    "ProbeResult",
    "Recipe",
    "load",
    "run_command",
    "start",
]
