"""What a route remembers about a member's recent failures."""

from time import monotonic

from modelbay.llm import (
    AllFailedError,
    AuthenticationError,
    CallError,
    CallTimeoutError,
    CapabilityError,
    ContextLengthError,
    EmptyResponseError,
    InvalidOutputError,
    InvalidToolCallError,
)

DEFAULT_COOLDOWN_SECONDS = 10.0
#: The code of the error for a call that the entry's own limits held back.
OWN_LIMITS = "limits"

_MAX_HINT_SECONDS = 3600.0
_ABOUT_THE_REQUEST = (CapabilityError, ContextLengthError, EmptyResponseError, InvalidOutputError, InvalidToolCallError)


class Health:
    """A circuit breaker: a failure rests the member, and then one trial call decides whether it is back."""

    def __init__(self, cooldown: float = DEFAULT_COOLDOWN_SECONDS) -> None:
        self._cooldown = cooldown
        self._failed_at = 0.0
        self.resting_until = 0.0
        #: The last failure's type and message, until a later call succeeds.
        self.cause: str | None = None

    @property
    def resting(self) -> bool:
        return self.cause is not None and monotonic() < self.resting_until

    def start_trial(self) -> None:
        if self.cause is not None:
            self.resting_until = monotonic() + self._cooldown

    def succeeded(self, started: float) -> None:
        # A call that began before the failure says nothing about the time since.
        if started > self._failed_at:
            self.cause, self.resting_until = None, 0.0

    def failed(self, error: CallError) -> None:
        if _blames_the_model(error):
            self._failed_at = monotonic()
            rest = max(self._cooldown, min(error.retry_after or 0, _MAX_HINT_SECONDS))
            self.resting_until = max(self.resting_until, self._failed_at + rest)
            self.cause = f"{type(error).__name__}: {error.message}"


def _blames_the_model(error: CallError) -> bool:
    if isinstance(error, AllFailedError):
        return all(map(_blames_the_model, error.errors))
    if isinstance(error, _ABOUT_THE_REQUEST) or error.code == OWN_LIMITS:
        return False
    return (
        error.phase != "caller"
        if isinstance(error, CallTimeoutError)
        else error.falls_back or isinstance(error, AuthenticationError)
    )
