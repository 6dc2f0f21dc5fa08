"""What a route remembers about a member's recent failures."""

from time import monotonic

from modelbay.llm import (
    AllFailedError,
    AuthenticationError,
    BaseLlm,
    Call,
    CallError,
    CapabilityError,
    ContextLengthError,
    EmptyResponseError,
    InvalidOutputError,
    InvalidToolCallError,
    LlmRequest,
    LlmResponse,
)

DEFAULT_COOLDOWN_SECONDS = 10.0
#: The code of the error for a call that the entry's own limits held back.
OWN_LIMITS = "limits"

_MAX_HINT_SECONDS = 3600.0
_ABOUT_THE_REQUEST = (CapabilityError, ContextLengthError, EmptyResponseError, InvalidOutputError, InvalidToolCallError)


class Member:
    """A model in a route. A failure rests it for `cooldown` seconds, or as long as its vendor asks."""

    def __init__(self, llm: BaseLlm, cooldown: float = DEFAULT_COOLDOWN_SECONDS) -> None:
        self.llm = llm
        self.cooldown = cooldown
        self.resting_until = 0.0
        #: The kind of the last failure, until a later call succeeds. Not its message, which may quote a prompt.
        self.cause: str | None = None
        self._failed_at = 0.0

    def can_serve(self, request: LlmRequest, call: Call) -> bool:
        """Whether it is likely to answer if it is asked now."""
        llm = self.llm
        return not (monotonic() < self.resting_until or llm in call.given_up or llm.capabilities.lacking(request))

    async def run(self, request: LlmRequest, call: Call) -> LlmResponse:
        """Ask the model, and remember how that went."""
        started = monotonic()
        try:
            response = await self.llm.run(request, call)
        except CallError as error:
            self._note_failure(error)
            raise
        # A call that began before the failure says nothing about the time since.
        if self.cause is not None and started > self._failed_at:
            self.cause, self.resting_until = None, 0.0
        return response

    def _note_failure(self, error: CallError) -> None:
        if _blames_the_model(error):
            self._failed_at = monotonic()
            rest = max(self.cooldown, min(error.retry_after or 0, _MAX_HINT_SECONDS))
            self.resting_until = max(self.resting_until, self._failed_at + rest)
            self.cause = type(error).__name__ + (f" (HTTP {error.status})" if error.status else "")


def _blames_the_model(error: CallError) -> bool:
    if isinstance(error, AllFailedError):
        return all(map(_blames_the_model, error.errors))
    if isinstance(error, _ABOUT_THE_REQUEST) or error.code == OWN_LIMITS:
        return False
    return error.falls_back or isinstance(error, AuthenticationError)
