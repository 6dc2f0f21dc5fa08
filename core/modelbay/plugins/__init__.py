"""Hook specifications, and the listing and loading of plugins."""

from ._factory import ProviderFactory
from ._hookspecs import hookimpl
from ._listing import InstalledPlugin, installed_plugins, installed_providers
from ._loading import Plugin, PluginError, PluginLoader

__all__ = [
    "InstalledPlugin",
    "Plugin",
    "PluginError",
    "PluginLoader",
    "ProviderFactory",
    "hookimpl",
    "installed_plugins",
    "installed_providers",
]
