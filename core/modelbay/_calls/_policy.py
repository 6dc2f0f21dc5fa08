"""What a catalog entry says about a model, beyond its provider's options."""

from typing import Annotated, Any

from msgspec import Meta

from modelbay._values import Capabilities, Price, Settings, Value

Seconds = Annotated[float, Meta(gt=0, le=1e9)]


class Timeouts(Value, frozen=True, kw_only=True):
    """Seconds.

    Attributes:
        total: For the whole call, with its retries but without its wait under `limits`.
        first_output: For a stream's first delta.
        idle: Between two packets of a reply, pings included.
    """

    total: Seconds = 600.0
    first_output: Seconds | None = None
    idle: Seconds = 300.0


class Policy(Value, frozen=True, kw_only=True):
    """Handed to `BaseLlm.configure`. The fields mean what the catalog keys of the same names mean.

    Attributes:
        fingerprint: A digest of all in the catalog that shapes this model's answers, for wrappers such as a cache.
        shapes: Response shapes that other plugins add for this provider.
        secrets: Every `Secret` in the entry's options, to be kept out of errors.
    """

    name: str = ""
    provider: str = ""
    owner: str | None = None
    tenant: str | None = None
    settings: Settings | None = None
    timeout: Timeouts = Timeouts()
    require_usage: bool = False
    allow_empty: bool = False
    capabilities: Capabilities | None = None
    price: Price | None = None
    profile: dict[str, Any] | None = None
    space: str | None = None
    fingerprint: str = ""
    shapes: tuple[Any, ...] = ()
    secrets: tuple[Any, ...] = ()
