"""The application's own choice of model."""

from collections.abc import Awaitable, Callable, Iterable, Mapping

from modelbay.llm import BaseLlm, Call, LlmRequest, LlmResponse, UnknownModelError

from ._route import Route

Chooser = Callable[[LlmRequest], str | Awaitable[str]]


class RouterLlm(Route):
    """Sends each request to the member whose name `choose` returns.

    Args:
        members: Models, known by their own names or by the keys of a mapping.
        choose: A function or coroutine function. It runs on an event loop, so it must not block.
    """

    def __init__(
        self, members: Mapping[str, BaseLlm] | Iterable[BaseLlm], choose: Chooser, *, name: str | None = None
    ) -> None:
        super().__init__(members.values() if isinstance(members, Mapping) else members, name)
        names = members if isinstance(members, Mapping) else [member.name for member in self.members]
        self._by_name = dict(zip(names, self.members, strict=True))
        self._choose = choose

    async def run(self, request: LlmRequest, call: Call) -> LlmResponse:
        choice = self._choose(request)
        if isinstance(choice, Awaitable):
            choice = await choice
        if not isinstance(choice, str) or choice not in self._by_name:
            raise UnknownModelError(str(choice), f"The router {self.name!r} may choose: {', '.join(self._by_name)}.")
        return await self._by_name[choice].run(request, call)
