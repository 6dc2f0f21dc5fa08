"""What a model can do, and whether that covers a request."""

from __future__ import annotations

from ._operation import Request
from ._value import Value


class Capabilities(Value, frozen=True, kw_only=True):
    """`None` is unknown: such a request is sent, and the vendor decides.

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

    def overridden_by(self, stated: Capabilities) -> Capabilities:
        return self.replace(
            **{name: value for name in self.__struct_fields__ if (value := getattr(stated, name)) is not None}
        )

    def absent(self) -> list[str]:
        """The names of those that the model is known to lack."""
        return [name for name in self.__struct_fields__ if getattr(self, name) is False]

    def lacking(self, request: Request) -> list[str]:
        """The capabilities that `request` needs and that are known to be absent."""
        return [name for name in request.needs() if getattr(self, name) is False]
