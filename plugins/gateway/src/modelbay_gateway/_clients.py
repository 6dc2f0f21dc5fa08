"""Who is calling, and which models they may use."""

import hashlib
import re
from collections.abc import Mapping, Sequence
from typing import Any

import modelbay
from modelbay import BaseLlm, Call, LlmRegistry, Wrapper

from ._errors import ApiError
from ._options import GatewayOptions
from ._schemas import SchemaChecker
from ._signatures import Sealer

_MAX_KEPT_MODELS = 1024
#: In an adapter's `origin`, such as `openai@api.openai.com:443/responses`.
_HOST = re.compile(r"@([^/:]+)")


class OwnedLlm(Wrapper):
    """A model whose calls are metered and budgeted under a client's owner."""

    def __init__(self, llm: BaseLlm, owner: str) -> None:
        super().__init__(llm)
        self.configure(self.policy.replace(owner=owner))
        self._owner = owner

    async def run(self, request: modelbay.Request, call: Call) -> Any:
        return await self.inner.run(request, call.derive(owner=self._owner))

    @property
    def hosts(self) -> list[str]:
        """The upstream hosts, which no client is to see."""
        return [host for adapter in self.adapters for host in _HOST.findall(adapter.origin)]


class Client:
    """The holder of one key."""

    def __init__(
        self, registry: LlmRegistry, owner: str, models: Sequence[str], tags: Mapping[str, str], sealing_key: bytes
    ) -> None:
        self.owner = owner
        self.tags = tags
        self.sealer = Sealer(sealing_key, owner)
        self.schemas = SchemaChecker()
        self._registry = registry
        self._names = frozenset(models)
        self._prefixes = tuple(name[:-1] for name in models if name.endswith("*"))
        self._models: dict[str, OwnedLlm] = {}

    def names(self) -> list[str]:
        """The exact names that it may use."""
        listed = dict.fromkeys([*self._registry.names(), *sorted(self._names)])
        return [name for name in listed if not name.endswith("*") and self._may_use(name)]

    def model(self, name: str) -> OwnedLlm:
        llm = self._models.get(name)
        if llm is not None:
            return llm
        # One answer for both causes, so that a client learns nothing of the other names.
        missing = ApiError(
            404,
            f"the model {name[:100]!r} does not exist, or this key may not use it",
            code="model_not_found",
            param="model",
        )
        if not self._may_use(name):
            raise missing
        try:
            llm = OwnedLlm(self._registry.get(name), self.owner)
        except (modelbay.UnknownModelError, modelbay.CatalogError):
            raise missing from None
        if len(self._models) >= _MAX_KEPT_MODELS:
            self._models.clear()
        self._models[name] = llm
        return llm

    def _may_use(self, name: str) -> bool:
        return (name in self._names or name.startswith(self._prefixes)) and name in self._registry


class Clients:
    """The keys of one catalog.

    Args:
        made_key: The key that was generated at the start, for a catalog without `keys`.
        made_sealing_key: The one that was generated for a catalog without `sealing_key`.
    """

    def __init__(
        self, registry: LlmRegistry, options: GatewayOptions, made_key: str | None, made_sealing_key: bytes
    ) -> None:
        sealing_key = options.sealing_key.reveal().encode() if options.sealing_key else made_sealing_key
        self._by_digest = {
            _digest(each.key.reveal()): Client(registry, each.owner, each.models, each.tags, sealing_key)
            for each in options.keys
        }
        if made_key and not options.keys:
            self._by_digest[_digest(made_key)] = Client(registry, "gateway", ["*"], {}, sealing_key)

    def identify(self, headers: Mapping[str, str]) -> Client:
        scheme, _, key = headers.get("authorization", "").partition(" ")
        client = self._by_digest.get(_digest(key.strip())) if scheme.lower() == "bearer" else None
        if client is None:
            raise ApiError(
                401, "send one of the gateway's keys, as `Authorization: Bearer KEY`", code="invalid_api_key"
            )
        return client


def _digest(key: str) -> bytes:
    """Keys are looked up by their hash, so that timing a lookup reveals nothing about them."""
    return hashlib.sha256(key.encode(errors="replace")).digest()
