"""Tools that the vendor runs, the sources of an answer, and how sure the model was of it."""

from collections.abc import Sequence
from typing import ClassVar

from msgspec.structs import force_setattr

from ._errors import InvalidRequestError
from ._value import Value


class WebSearch(Value, frozen=True, kw_only=True, tag="web_search"):
    """Lets the model search the web. A vendor that cannot keep to a stated field refuses the request.

    Attributes:
        max_uses: The most searches for one answer.
        allowed_domains: Search only these, such as `python.org`.
    """

    capability: ClassVar[str] = "web_search"

    max_uses: int | None = None
    allowed_domains: Sequence[str] = ()
    blocked_domains: Sequence[str] = ()

    def __post_init__(self) -> None:
        if self.max_uses is not None and (type(self.max_uses) is not int or self.max_uses < 1):
            raise InvalidRequestError(f"max_uses is a whole number above 0, not {self.max_uses!r}")
        for name in ("allowed_domains", "blocked_domains"):
            domains = getattr(self, name)
            force_setattr(self, name, (domains,) if isinstance(domains, str) else tuple(domains))


class CodeExecution(Value, frozen=True, tag="code_execution"):
    """Lets the model run code in the vendor's sandbox."""

    capability: ClassVar[str] = "code_execution"


VendorTool = WebSearch | CodeExecution


class Citation(Value, frozen=True, kw_only=True):
    """A source. `None` is what the vendor did not say.

    Attributes:
        start: With `end`, the characters that it supports: `response.text[start:end]`.
        quote: The passage of the source.
        document: Which of the request's documents it is, counted from 0.
        page: The page of that document, counted from 1.
    """

    url: str | None = None
    title: str | None = None
    start: int | None = None
    end: int | None = None
    quote: str | None = None
    document: int | None = None
    page: int | None = None


class TokenLogprob(Value, frozen=True):
    """One token of the answer and the natural logarithm of its probability. `top` has the likeliest in its place."""

    token: str
    logprob: float
    top: tuple["TokenLogprob", ...] = ()
