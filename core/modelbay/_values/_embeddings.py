"""Texts to embed, and their vectors."""

from __future__ import annotations

import struct
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, ClassVar, Literal, overload

from msgspec.structs import force_setattr

from ._attempt import Attempt, FromAttempts
from ._errors import DriftError, InvalidRequestError
from ._operation import CHARS_PER_TOKEN
from ._usage import Usage
from ._value import Value

Purpose = Literal["document", "query"]
FLOAT_BYTES = 4


def checked_texts(texts: object, what: str) -> tuple[str, ...]:
    if isinstance(texts, bytes | dict | set) or not isinstance(texts, Iterable):
        raise InvalidRequestError(f"{what} are a list of strings, not {type(texts).__name__}")
    listed = (texts,) if isinstance(texts, str) else tuple(texts)
    # Each copy of a request is checked again, so texts that are all sound take no loop in Python.
    if set(map(type, listed)) <= {str} and all(listed) and not any(map(str.isspace, listed)):
        return listed
    for index, text in enumerate(listed):
        if not isinstance(text, str):
            raise InvalidRequestError(f"{what} are strings, but number {index} is {type(text).__name__}")
        if not text or text.isspace():
            raise InvalidRequestError(f"number {index} of the {what} is empty; leave it out")
    return listed


def check_count(name: str, value: object) -> None:
    if value is not None and (type(value) is not int or value < 1):
        raise InvalidRequestError(f"{name} is a whole number above 0, not {value!r}")


class EmbedRequest(Value, frozen=True):
    """The arguments of `embed`. A route, wrapper or adapter gets one for each batch of the caller's texts."""

    operation: ClassVar[str] = "embed"

    texts: tuple[str, ...]
    purpose: Purpose | None = None
    dimensions: int | None = None
    truncate: bool = False
    space: str | None = None

    def __post_init__(self) -> None:
        force_setattr(self, "texts", checked_texts(self.texts, "texts"))
        if self.purpose not in (None, "document", "query"):
            raise InvalidRequestError(f"purpose is 'document' or 'query', not {self.purpose!r}")
        check_count("dimensions", self.dimensions)

    def needs(self) -> list[str]:
        """The names of the `Capabilities` that a model must have to answer this."""
        return ["embed"]

    def estimated_usage(self) -> tuple[int, int]:
        """Input tokens, guessed from the length of the texts, and no output tokens."""
        return len(self.texts) + sum(map(len, self.texts)) // CHARS_PER_TOKEN, 0


class Embeddings(Value, FromAttempts, frozen=True):
    """One vector for each text, in order. `result[0]` is a list, and `numpy.asarray(result)` copies nothing.

    Attributes:
        data: All vectors, as little-endian float32.
        space: Names the vector space. Vectors can be compared only if their `space` and `dimensions` are the same.
    """

    derived_fields: ClassVar[dict[str, Any]] = {"vectors": list[list[float]], "cost": float | None}

    data: bytes
    dimensions: int
    usage: Usage | None = None
    model: str = ""
    space: str = ""
    name: str = ""
    attempts: tuple[Attempt, ...] = ()

    @classmethod
    def of(cls, vectors: Iterable[Sequence[float] | bytes], usage: Usage | None = None, model: str = "") -> Embeddings:
        """For adapters: from lists of numbers, or from little-endian float32 as bytes.

        Raises:
            DriftError: A vector is empty, holds something else than numbers, or differs from the others in length.
        """
        try:
            packed = [v if isinstance(v, bytes) else struct.pack(f"<{len(v)}f", *v) for v in vectors]
        except (struct.error, TypeError, OverflowError):
            raise DriftError("a vector of the reply is no list of numbers") from None
        sizes = set(map(len, packed))
        if len(sizes) > 1 or any(size == 0 or size % FLOAT_BYTES for size in sizes):
            raise DriftError("the vectors of the reply are empty, cut short or of different lengths")
        return cls(b"".join(packed), sizes.pop() // FLOAT_BYTES if sizes else 0, usage, model)

    @property
    def vectors(self) -> list[list[float]]:
        """All vectors as lists of floats, which are made anew each time."""
        return list(self)

    def __len__(self) -> int:
        return len(self.data) // (self.dimensions * FLOAT_BYTES) if self.dimensions else 0

    @overload
    def __getitem__(self, index: int) -> list[float]: ...

    @overload
    def __getitem__(self, index: slice) -> list[list[float]]: ...

    def __getitem__(self, index: int | slice) -> list[float] | list[list[float]]:
        rows = range(len(self))
        if isinstance(index, slice):
            return [self[row] for row in rows[index]]
        return list(struct.unpack_from(f"<{self.dimensions}f", self.data, rows[index] * self.dimensions * FLOAT_BYTES))

    def __iter__(self) -> Iterator[list[float]]:
        return (self[row] for row in range(len(self)))

    @property
    def __array_interface__(self) -> dict[str, Any]:
        return {"version": 3, "shape": (len(self), self.dimensions), "typestr": "<f4", "data": self.data}

    def __repr__(self) -> str:
        return f"<Embeddings: {len(self)} of {self.dimensions} dimensions, in the space {self.space!r}>"
