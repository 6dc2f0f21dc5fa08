"""A request whose tokens are to be counted, and the count."""

from typing import ClassVar

from ._attempt import Attempt
from ._request import LlmRequest
from ._usage import Usage
from ._value import Value


class CountRequest(Value, frozen=True):
    """Asks how many input tokens `request` has."""

    operation: ClassVar[str] = "count_tokens"

    request: LlmRequest

    def needs(self) -> list[str]:
        """The names of the `Capabilities` that a model must have to answer this."""
        return ["count_tokens", *self.request.needs()]

    def estimated_usage(self) -> tuple[int, int]:
        """No tokens, since vendors do not charge for counting."""
        return 0, 0


class TokenCount(Value, frozen=True):
    """`tokens` is the count. `usage` is what the counting used, which is nothing."""

    tokens: int
    usage: Usage | None = None
    model: str = ""
    name: str = ""
    attempts: tuple[Attempt, ...] = ()
