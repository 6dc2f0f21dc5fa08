"""Tells a renamed answer field from new metadata, in objects whose answer fields are all optional."""

from collections.abc import Callable, Mapping, Set
from typing import NamedTuple

from modelbay._values import DriftError, Json

from ._drift import drift


class Place(NamedTuple):
    """An object of the protocol.

    Attributes:
        path: Where it is in a reply, for errors: `choices[0].`, with the dot, or "" for the root.
        known: The keys that are not to be taken for a renamed field.
        answers: For each field that carries the answer, a test that recognises its value under another key.
    """

    path: str
    known: Set[str]
    answers: Mapping[str, Callable[[object], bool]]


class Renames:
    """An unknown key that could be an absent field is drift, unless the reply also has the two side by side.

    `{"output": "Hi"}` is drift, since `output` holds text and `content` is absent. If any chunk of the same reply is
    `{"content": "Hi", "output": "x"}`, then `output` is new metadata.

    The verdict waits for the end, since most chunks of a stream lack most fields.
    """

    def __init__(self) -> None:
        # Keyed by path, field and unknown key. The field was absent, was null, or stood beside that key.
        self._suspects: dict[tuple[str, str, str], DriftError] = {}
        self._beside_null: dict[tuple[str, str, str], DriftError] = {}
        self._cleared: set[tuple[str, str, str]] = set()

    def watch(self, node: Json, place: Place) -> None:
        """Note the unknown keys of `node`, an object of the kind that `place` describes."""
        if node.keys() <= place.known:
            return
        for key in node.keys() - place.known:
            for field, resembles in place.answers.items():
                pair = place.path, field, key
                if node.get(field) is not None:
                    self._cleared.add(pair)
                    continue
                found = self._beside_null if field in node else self._suspects
                if pair not in found and resembles(node[key]):
                    found[pair] = drift(place.path + field, f"is missing, and {key[:40]!r} may replace it", node)

    def check(self, *, answered: bool) -> None:
        """Give the verdict, once the whole reply has been watched.

        Args:
            answered: Whether the reply has an answer. If so, a field that is null counts as present.

        Raises:
            DriftError: A field seems to have been renamed.
        """
        suspects = self._suspects | self._beside_null
        for pair, error in suspects.items():
            if pair not in self._cleared and not (answered and pair in self._beside_null):
                raise error


def is_text(value: object) -> bool:
    """Whether `value` is a string that is not empty."""
    return type(value) is str and bool(value)


def holds(*keys: str) -> Callable[[object], bool]:
    """Recognises an object, or a list of them, that has something under one of `keys`."""

    def resembles(value: object) -> bool:
        nodes = value if type(value) is list else [value]
        return any(type(node) is dict and any(map(node.get, keys)) for node in nodes)

    return resembles
