"""Hook specifications, and the listing and loading of plugins."""

from ._factory import ProviderFactory
from ._hookspecs import hookimpl

__all__ = [
    "ProviderFactory",
    "hookimpl",
]
