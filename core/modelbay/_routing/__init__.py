"""Models that pass calls on to other models: retry, fallback, hedge, balance, router and limits. They nest."""

from ._balance import BalanceLlm
from ._fallback import FallbackLlm
from ._hedge import HedgeLlm
from ._limited import LimitedLlm
from ._retry import RetryLlm
from ._route import Route, Wrapper
from ._router import RouterLlm

__all__ = ["BalanceLlm", "FallbackLlm", "HedgeLlm", "LimitedLlm", "RetryLlm", "Route", "RouterLlm", "Wrapper"]
