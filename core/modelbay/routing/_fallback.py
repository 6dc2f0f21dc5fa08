"""The next model when one fails."""

from collections.abc import Iterable

from modelbay.llm import AllFailedError, BaseLlm, Call, CallError, LlmRequest, LlmResponse

from ._health import Member
from ._route import Route


class FallbackLlm(Route):
    """Tries members in order, until one answers or the caller has seen output."""

    def __init__(self, members: Iterable[BaseLlm], *, name: str | None = None) -> None:
        super().__init__(members, name)
        self._order = [Member(llm) for llm in self.members]

    async def run(self, request: LlmRequest, call: Call) -> LlmResponse:
        errors: list[CallError] = []
        outer = call.has_alternative
        call.has_alternative = lambda: (
            any(m.can_serve(request, call) for m in self._order[len(errors) + 1 :]) or outer()
        )
        try:
            for member in self._order:
                try:
                    return await member.run(request, call)
                except CallError as error:
                    if not call.may_fall_back(error):
                        raise
                    errors.append(error)
        finally:
            call.has_alternative = outer
        raise AllFailedError(errors)
