"""Request and token limits, and budgets, shared through Redis or Valkey."""

from modelbay import hookimpl

from ._options import RedisOptions
from ._store import RedisLimitStore

__all__ = ["RedisLimitStore", "RedisOptions"]


@hookimpl
def modelbay_plugin_options() -> type[RedisOptions]:
    return RedisOptions


@hookimpl
def modelbay_limit_store(options: RedisOptions) -> RedisLimitStore:
    return RedisLimitStore(options)


@hookimpl(optionalhook=True)
def modelbay_spend_store(options: RedisOptions) -> object:
    # Only the budget plugin calls this hook, and the module needs that plugin.
    from ._spend import RedisSpendStore

    return RedisSpendStore(options)
