"""The OpenAI API over a catalog, for modelbay. `modelbay serve` runs it."""

from modelbay import hookimpl

from ._options import GatewayOptions

__all__ = ["modelbay_plugin_options"]


@hookimpl
def modelbay_plugin_options() -> type[GatewayOptions]:
    return GatewayOptions
