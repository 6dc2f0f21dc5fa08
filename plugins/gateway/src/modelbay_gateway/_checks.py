"""What must hold of a catalog before the gateway serves it, at the start and at each reload."""

from typing import NamedTuple

from modelbay import LlmRegistry, ModelCatalog, UsageError

from ._options import GatewayOptions

MIN_KEY_CHARS = 16


class Deployment(NamedTuple):
    """How the gateway is run.

    Attributes:
        is_exposed: Whether it listens beyond loopback.
        limit_plugins: Empty unless a plugin shares limits between processes. Then it has all the plugins that were
            permitted at the start, and a reload that drops one of them no longer counts as sharing limits.
    """

    workers: int
    is_exposed: bool
    limit_plugins: frozenset[str]

    def check_catalog(self, catalog: ModelCatalog) -> None:
        if "gateway" not in catalog.plugins:
            raise UsageError("the catalog no longer permits the plugin `gateway`")
        if self.workers == 1:
            return
        shares_limits = bool(self.limit_plugins) and self.limit_plugins <= catalog.plugins.keys()
        for entry in catalog.entries:
            limits = entry.limits
            start = f"with {self.workers} workers, each would allow all of the"
            if limits and limits.concurrency:
                raise UsageError(f"{start} `concurrency` of {entry.name!r}. Run one worker, or limit requests a minute")
            if limits and (limits.requests_per_minute or limits.tokens_per_minute) and not shares_limits:
                raise UsageError(f"{start} `limits` of {entry.name!r}. Permit the plugin `redis`, or run one worker")

    def check_keys(self, options: GatewayOptions, registry: LlmRegistry) -> None:
        owners: dict[str, str] = {}
        for each in options.keys:
            whose, key = f"the gateway's key of {each.owner!r}", each.key.reveal()
            if key in owners:
                raise UsageError(f"{whose} is also that of {owners[key]!r}. Give each its own")
            owners[key] = each.owner
            if self.is_exposed and len(key) < MIN_KEY_CHARS:
                raise UsageError(
                    f"{whose} could be guessed. Beyond loopback, a key has at least {MIN_KEY_CHARS} characters"
                )
            for name in each.models:
                if not (name.endswith("*") or name in registry):
                    raise UsageError(
                        f"{whose} names the model {name!r}, which is not in the catalog. {registry.hint(name)}"
                    )
