"""What an attempt cost: by the catalog's price, or else by a published one."""

import datetime
from importlib.util import find_spec

from modelbay._values import Price, Usage

_MAX_MODELS = 10_000


def cost_at(price: Price, usage: Usage) -> float:
    cached, written = usage.cached_tokens or 0, usage.cache_write_tokens or 0
    return (
        max((usage.input_tokens or 0) - cached - written, 0) * price.input
        + cached * (price.input if price.cached is None else price.cached)
        + written * (price.input if price.cache_write is None else price.cache_write)
        + (usage.output_tokens or 0) * price.output
    ) / 1_000_000


class ListPrices:
    """The prices that ship inside genai-prices. Its updater, which would use the network, is never started."""

    @staticmethod
    def are_installed() -> bool:
        return find_spec("genai_prices") is not None

    def __init__(self) -> None:
        # Its data takes a while to load, which must not happen on an event loop.
        import genai_prices.data

        self._library = genai_prices
        #: Whether each model is listed. It is bounded, since the library keeps every name that it has matched.
        self._listed: dict[tuple[str, str], bool] = {}

    def cost(self, provider: str, model: str, usage: Usage, at: datetime.datetime) -> float | None:
        # Any server can be compatible with a vendor, and the library would charge that vendor's price for it.
        if provider.endswith("-compatible") or not provider:
            return None
        if not self._listed.get((provider, model), len(self._listed) < _MAX_MODELS):
            return None
        self._listed[provider, model] = True
        try:
            counts = self._library.Usage(
                input_tokens=usage.input_tokens,
                output_tokens=usage.output_tokens,
                cache_read_tokens=usage.cached_tokens,
                cache_write_tokens=usage.cache_write_tokens,
            )
            price = self._library.calc_price(counts, model, provider_id=provider, genai_request_timestamp=at)
        except LookupError:
            self._listed[provider, model] = False
            return None
        except ValueError:
            return None  # counts that do not add up
        return float(price.total_price)
