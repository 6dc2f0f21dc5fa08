"""Models that wrap other models: retry, fallback, hedge, balance, router and limits. They nest."""

from ._balance import BalanceLlm
from ._fallback import FallbackLlm
from ._health import DEFAULT_COOLDOWN_SECONDS
from ._hedge import HedgeLlm
from ._limit_store import Limits, LimitStore, LocalLimitStore, Settle
from ._limits import LimitedLlm, Limiter
from ._retry import RetryLlm
from ._route import AliasLlm, Route
from ._router import RouterLlm

__all__ = [
    "DEFAULT_COOLDOWN_SECONDS",
    "AliasLlm",
    "BalanceLlm",
    "FallbackLlm",
    "HedgeLlm",
    "LimitStore",
    "LimitedLlm",
    "Limiter",
    "Limits",
    "LocalLimitStore",
    "RetryLlm",
    "Route",
    "RouterLlm",
    "Settle",
]
