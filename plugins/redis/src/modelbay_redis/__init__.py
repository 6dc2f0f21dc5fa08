"""Request and token limits shared through Redis or Valkey."""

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
