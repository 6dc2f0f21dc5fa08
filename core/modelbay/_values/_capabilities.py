"""What a model can do, and whether that covers a request."""

from __future__ import annotations

from msgspec import to_builtins

from ._operation import Request
from ._value import Value

#: An adapter that has never heard of one of these would drop it silently, so here unknown counts as absent.
_OPT_IN = ("web_search", "code_execution", "citations", "logprobs")


class Capabilities(Value, frozen=True, kw_only=True):
    """`None` is unknown: such a request is sent, and the vendor decides.

    `web_search`, `code_execution`, `citations` and `logprobs` are the exception: they must be `True`.

    Attributes:
        sampling: Whether the model honours `temperature`, `top_p` and `top_k`.
    """

    tools: bool | None = None
    image: bool | None = None
    audio: bool | None = None
    video: bool | None = None
    pdf: bool | None = None
    structured_output: bool | None = None
    reasoning: bool | None = None
    sampling: bool | None = None
    live: bool | None = None
    web_search: bool | None = None
    code_execution: bool | None = None
    citations: bool | None = None
    logprobs: bool | None = None
    embed: bool | None = None
    rerank: bool | None = None
    count_tokens: bool | None = None

    def overridden_by(self, stated: Capabilities) -> Capabilities:
        """A copy with each value that `stated` knows in place of this one's."""
        # `to_builtins` leaves out the fields that are at their default, which is unknown.
        return self if stated == _UNKNOWN else self.replace(**to_builtins(stated))

    def absent(self) -> list[str]:
        """The names of those that the model is known to lack."""
        return [name for name in self.__struct_fields__ if self._lacks(name)]

    def lacking(self, request: Request) -> list[str]:
        """The capabilities that `request` needs and that are known to be absent."""
        return [name for name in request.needs() if self._lacks(name)]

    def _lacks(self, name: str) -> bool:
        known = getattr(self, name)
        return known is False or (known is None and name in _OPT_IN)


_UNKNOWN = Capabilities()
