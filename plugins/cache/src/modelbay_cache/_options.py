"""The options of the plugin, and of each entry that uses it."""

from pydantic import Field

from modelbay import LocalPath, Options


class CacheOptions(Options):
    """Where answers are kept: the plugin's `opts`."""

    file: LocalPath | None = Field(None, description="A SQLite file that processes share. Without it, memory.")
    max_megabytes: float = Field(256, gt=0, le=1e9, description="Past this size, old answers are evicted.")


class EntryOptions(Options):
    """How one entry uses the cache: the options of `cache` under its `wrap`."""

    ttl: float = Field(3600, gt=0, le=1e10, description="Seconds for which an answer is used.")
    ignore_tags: frozenset[str] = Field(frozenset(), description="Calls that differ only in these tags share answers.")
