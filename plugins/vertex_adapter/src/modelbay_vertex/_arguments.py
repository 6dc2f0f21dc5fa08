"""Streamed tool arguments. Vertex sends values with their JSON paths; callers get fragments of JSON text."""

import json
import re

from modelbay.wire import Json, drift, required

_PATH = "functionCall.partialArgs[]"
_STEP = re.compile(r"""\.([^.\[]+)|\[(\d{1,9})\]|\['([^'\\]*)'\]|\["([^"\\]*)"\]""")
_VALUE_TYPES = {"stringValue": (str,), "numberValue": (int, float), "boolValue": (bool,)}

_Step = str | int


class ArgumentWriter:
    """Writes one call's arguments. Values must come in the order of the document, as a model produces them."""

    def __init__(self) -> None:
        #: The path of the last value.
        self._path: list[_Step] = []
        #: The keys or indexes so far of each container on that path.
        self._seen: list[set[_Step]] = []
        self._in_string = False

    def add(self, piece: Json) -> str:
        path = _steps(piece)
        key = next((key for key, kinds in _VALUE_TYPES.items() if type(piece.get(key)) in kinds), None)
        if key is None and "nullValue" not in piece:
            raise drift(_PATH, "has no value", piece)
        text = json.dumps(piece[key], ensure_ascii=False) if key else "null"
        if self._in_string and path == self._path and key == "stringValue":
            text = text[1:]
        else:
            text = self._move_to(path, piece) + text
        self._in_string = key == "stringValue" and piece.get("willContinue") is True
        return text[:-1] if self._in_string else text

    def close(self) -> str:
        return self._leave(0) if self._path else "{}"

    def _move_to(self, path: list[_Step], piece: Json) -> str:
        pairs = enumerate(zip(self._path, path, strict=False))
        fork = next((depth for depth, (old, new) in pairs if old != new), None)
        if self._path and (fork is None or type(path[fork]) is not type(self._path[fork])):
            raise drift(f"{_PATH}.jsonPath", "names a place that already has a value", piece)
        text = "" if fork is None else self._leave(fork + 1) + ","
        for depth in range(fork or 0, len(path)):
            step = path[depth]
            if depth == len(self._seen):
                self._seen.append(set())
                text += "{" if isinstance(step, str) else "["
            seen = self._seen[depth]
            if step in seen or (isinstance(step, int) and step != len(seen)):
                raise drift(f"{_PATH}.jsonPath", "is out of order", piece)
            seen.add(step)
            if isinstance(step, str):
                text += json.dumps(step, ensure_ascii=False) + ":"
        self._path = path
        return text

    def _leave(self, depth: int) -> str:
        """Close the open string, and the containers from `depth` on."""
        del self._seen[depth:]
        closers = ["}" if isinstance(step, str) else "]" for step in reversed(self._path[depth:])]
        return ('"' if self._in_string else "") + "".join(closers)


def _steps(piece: Json) -> list[_Step]:
    path = required(piece, "jsonPath", str, _PATH)
    matches = list(_STEP.finditer(path))
    if not matches or "$" + "".join([match[0] for match in matches]) != path:
        raise drift(f"{_PATH}.jsonPath", "is no simple path", piece)
    return [int(match[2]) if match[2] else match[match.lastindex or 0] for match in matches]
