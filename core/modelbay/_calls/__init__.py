"""One call, from the front door to an adapter, and the state that calls share."""

from ._adapter import Adapter
from ._attempts import record_failure
from ._base import BaseLlm
from ._call import DEFAULT_COOLDOWN_SECONDS, Call, Output
from ._endpoint import PATIENCE_SECONDS, Endpoint
from ._health import EndpointHealth
from ._latency import UsualTimes, overdue_after
from ._limit_store import Limits, LimitStore, LocalLimitStore, Settle
from ._limiter import Limiter
from ._log import RateLimitedLog
from ._member import Member, Standing
from ._observer import CallRecord, Observer
from ._policy import Policy, Seconds, Timeouts
from ._profiles import ProfileTable
from ._redaction import clean_unexpected
from ._retries import DEFAULT_BACKOFF_SECONDS, RetryBudget, retry_delay
from ._state import State
from ._tags import Tags

__all__ = [
    "DEFAULT_BACKOFF_SECONDS",
    "DEFAULT_COOLDOWN_SECONDS",
    "PATIENCE_SECONDS",
    "Adapter",
    "BaseLlm",
    "Call",
    "CallRecord",
    "Endpoint",
    "EndpointHealth",
    "LimitStore",
    "Limiter",
    "Limits",
    "LocalLimitStore",
    "Member",
    "Observer",
    "Output",
    "Policy",
    "ProfileTable",
    "RateLimitedLog",
    "RetryBudget",
    "Seconds",
    "Settle",
    "Standing",
    "State",
    "Tags",
    "Timeouts",
    "UsualTimes",
    "clean_unexpected",
    "overdue_after",
    "record_failure",
    "retry_delay",
]
