"""Hook specifications, and the loading of permitted plugins."""

from ._factory import ProviderFactory, RouteFactory, WrapperFactory
from ._hookspecs import hookimpl
from ._loading import Plugin, PluginError, PluginLoader

__all__ = [
    "Plugin",
    "PluginError",
    "PluginLoader",
    "ProviderFactory",
    "RouteFactory",
    "WrapperFactory",
    "hookimpl",
]
