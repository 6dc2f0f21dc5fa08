"""Documents to put in order for a query, and that order."""

from typing import Any, ClassVar

from msgspec.structs import force_setattr

from ._attempt import Attempt, FromAttempts
from ._embeddings import check_count, checked_texts
from ._errors import InvalidRequestError
from ._operation import CHARS_PER_TOKEN
from ._usage import Usage
from ._value import Value


class RerankRequest(Value, frozen=True):
    """The arguments of `rerank`."""

    operation: ClassVar[str] = "rerank"

    query: str
    documents: tuple[str, ...]
    top_n: int | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.query, str) or not self.query.strip():
            raise InvalidRequestError("the query is a string that is not empty")
        force_setattr(self, "documents", checked_texts(self.documents, "documents"))
        check_count("top_n", self.top_n)

    def needs(self) -> list[str]:
        """The names of the `Capabilities` that a model must have to answer this."""
        return ["rerank"]

    def estimated_usage(self) -> tuple[int, int]:
        """Input tokens, guessed from the query beside each document, and no output tokens."""
        characters = sum(len(self.query) + len(document) for document in self.documents)
        return 1 + characters // CHARS_PER_TOKEN, 0


class Ranked(Value, frozen=True):
    """The document at `index` of those given. A higher `score` is better, on a scale that is the model's own."""

    index: int
    score: float


class Ranking(Value, FromAttempts, frozen=True):
    """`results` has the best document first."""

    derived_fields: ClassVar[dict[str, Any]] = {"cost": float | None}

    results: tuple[Ranked, ...]
    usage: Usage | None = None
    model: str = ""
    name: str = ""
    attempts: tuple[Attempt, ...] = ()
