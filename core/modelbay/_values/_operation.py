"""What routes, limits and the meter need from the request and the result of any operation."""

from typing import Any, ClassVar, Protocol, Self

CHARS_PER_TOKEN = 4


class Request(Protocol):
    """Such as an `LlmRequest`. `operation` names what is asked for, such as `generate`."""

    operation: ClassVar[str]

    def needs(self) -> list[str]:
        """The names of the `Capabilities` that a model must have to answer."""

    def estimated_usage(self) -> tuple[int, int]:
        """A guess at the input tokens, and the most output tokens that are asked for."""

    def replace(self, **changes: Any) -> Self:
        """A copy with some fields changed."""


#: What a request is answered with, such as an `LlmResponse`. It has the fields `usage`, `model`, `name` and
#: `attempts`. Its class follows from the request's, which Python's types cannot express for a route.
Result = Any
