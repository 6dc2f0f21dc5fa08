"""The next model when one fails."""

from collections.abc import Iterable
from time import monotonic

from modelbay.llm import AllFailedError, BaseLlm, Call, CallError, LlmRequest, LlmResponse

from ._health import Health
from ._route import Route


class FallbackLlm(Route):
    """Tries members in order, until one answers or the caller has seen output."""

    def __init__(self, members: Iterable[BaseLlm], *, name: str | None = None) -> None:
        super().__init__(members, name)
        self._health = [Health() for _ in self.members]

    async def run(self, request: LlmRequest, call: Call) -> LlmResponse:
        errors: list[CallError] = []
        outer = call.has_alternative

        def has_alternative() -> bool:
            later = zip(self.members[len(errors) + 1 :], self._health[len(errors) + 1 :], strict=True)
            return any(can_serve(member, health, request, call) for member, health in later) or outer()

        call.has_alternative = has_alternative
        try:
            for member, health in zip(self.members, self._health, strict=True):
                started = monotonic()
                try:
                    response = await member.run(request, call)
                except CallError as error:
                    health.failed(error)
                    if not call.may_fall_back(error):
                        raise
                    errors.append(error)
                else:
                    health.succeeded(started)
                    return response
        finally:
            call.has_alternative = outer
        raise AllFailedError(errors)


def can_serve(member: BaseLlm, health: Health, request: LlmRequest, call: Call) -> bool:
    """Whether `member` is likely to answer if it is asked now."""
    return not (health.resting or member in call.given_up or member.capabilities.lacking(request))
