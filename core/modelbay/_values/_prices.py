"""What an attempt cost: by the catalog's price, or else by a published one."""

import datetime
from functools import cache
from importlib.util import find_spec
from typing import Annotated

from msgspec import Meta

from ._usage import Usage
from ._value import Value

_Dollars = Annotated[float, Meta(ge=0, le=1e9)]
_MAX_MODELS = 10_000


class Price(Value, frozen=True):
    """US dollars per million tokens. Cache reads and writes cost as much as other input unless stated.

    Attributes:
        output: Left out for a model that generates nothing, such as an embedding model.
        long_cache_write: For writes with the longer lifetime. By default, as `cache_write`.
        search: Per thousand searches.
    """

    input: _Dollars
    output: _Dollars | None = None
    cached: _Dollars | None = None
    cache_write: _Dollars | None = None
    long_cache_write: _Dollars | None = None
    search: _Dollars | None = None

    def cost(self, usage: Usage) -> float | None:
        """US dollars, or `None` if `usage` has output or searches for which there is no price."""
        if (usage.output_tokens and self.output is None) or (usage.searches and self.search is None):
            return None
        cached, written = usage.cached_tokens or 0, usage.cache_write_tokens or 0
        written_long = min(usage.long_cache_write_tokens or 0, written)
        write_price = self.input if self.cache_write is None else self.cache_write
        for_tokens = (
            max((usage.input_tokens or 0) - cached - written, 0) * self.input
            + cached * (self.input if self.cached is None else self.cached)
            + (written - written_long) * write_price
            + written_long * (write_price if self.long_cache_write is None else self.long_cache_write)
            + (usage.output_tokens or 0) * (self.output or 0)
        )
        return for_tokens / 1_000_000 + (usage.searches or 0) * (self.search or 0) / 1000


@cache
def list_prices() -> "ListPrices | None":
    """The published prices, if genai-prices is installed. The first call takes a while to load them."""
    return ListPrices() if find_spec("genai_prices") else None


class ListPrices:
    """The prices that ship inside genai-prices. Its updater, which would use the network, is never started."""

    def __init__(self) -> None:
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
                cache_write_1h_tokens=usage.long_cache_write_tokens,
                web_searches=usage.searches,
            )
            price = self._library.calc_price(counts, model, provider_id=provider, genai_request_timestamp=at)
        except LookupError:
            self._listed[provider, model] = False
            return None
        except ValueError:
            return None  # counts that do not add up
        rates = price.model_price
        if usage.searches and rates.web_searches_kcount is None and rates.requests_kcount is None:
            return None  # the library would count them as free
        return float(price.total_price)
