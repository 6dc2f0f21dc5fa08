"""What a catalog entry says about a model, beyond its provider's options."""

from typing import Annotated, Any

from msgspec import Meta

from ._capabilities import Capabilities
from ._request import Settings
from ._response import Price
from ._value import Value

Seconds = Annotated[float, Meta(gt=0, le=1e9)]


class Timeouts(Value, frozen=True, kw_only=True):
    """Seconds.

    Attributes:
        total: For the whole call, retries included.
        first_output: For a stream's first delta.
        idle: Between two packets of a reply, pings included.
    """

    total: Seconds = 600.0
    first_output: Seconds | None = None
    idle: Seconds = 300.0


class Policy(Value, frozen=True, kw_only=True):
    """Handed to `BaseLlm.configure`. The fields mean what the catalog keys of the same names mean.

    Attributes:
        shapes: Response shapes that other plugins add for this provider.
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
    shapes: tuple[Any, ...] = ()
