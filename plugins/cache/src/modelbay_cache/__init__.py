"""Answers a request that has been answered before, from memory or from a SQLite file."""

from modelbay import WrapperFactory, hookimpl

from ._cache import Cache
from ._file import FileStore
from ._memory import MemoryStore
from ._options import CacheOptions, EntryOptions

__all__ = ["CacheOptions", "EntryOptions"]


@hookimpl
def modelbay_plugin_options() -> type[CacheOptions]:
    return CacheOptions


@hookimpl
def modelbay_wrapper(options: CacheOptions) -> WrapperFactory[EntryOptions]:
    max_bytes = int(options.max_megabytes * 1_000_000)
    store = MemoryStore(max_bytes) if options.file is None else FileStore(options.file, max_bytes)
    return WrapperFactory("cache", EntryOptions, lambda llm, entry: Cache(llm, store, entry), close=store.close)
