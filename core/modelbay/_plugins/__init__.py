"""Hook specifications, and the loading of permitted plugins."""

from ._factory import ProviderFactory, RouteFactory, WrapperFactory
from ._hookspecs import hookimpl
from ._loading import PluginLoader, import_entry_point
from ._manager import Hooks, Plugin, PluginError, describe

__all__ = [
    "Hooks",
    "Plugin",
    "PluginError",
    "PluginLoader",
    "ProviderFactory",
    "RouteFactory",
    "WrapperFactory",
    "describe",
    "hookimpl",
    "import_entry_point",
]
