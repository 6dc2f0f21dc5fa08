"""YAML to plain data that remembers its lines, within limits, and without YAML 1.1's surprises."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import yaml

from modelbay._values import CatalogError, Problem

MAX_BYTES = 10_000_000
MAX_DEPTH = 50
#: Values that aliases may add. Ten thousand entries that each merge a large anchor stay below it.
MAX_ALIASED_VALUES = 1_000_000
#: In place of a file's name, for a catalog that is given as data.
DATA = "<data>"

_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_NUMBER = re.compile(r"-?(?:0|[1-9][0-9]{0,30}|(?=\.[0-9]))(\.[0-9]+)?([eE][-+]?[0-9]{1,2})?")
_WORDS = {
    **dict.fromkeys(("", "~", "null", "Null", "NULL")),
    **dict.fromkeys(("true", "True", "TRUE"), True),
    **dict.fromkeys(("false", "False", "FALSE"), False),
}
_STANDARD_TAGS = (None, "!", "tag:yaml.org,2002:str")
#: What a word processor or a web page leaves where YAML needs a plain space, colon or quote.
_TYPOGRAPHY = re.compile(r"^-?\xa0|:\xa0|\xa0$|^\w+\uff1a|^[\u201c\u2018\u201e].*[\u201d\u2019\u201c]$")
_RETYPE = "Type the line again with plain spaces, colons and quotes."
_NO_KEY = object()

Place = Sequence[str | int]


class Line(int):
    """A line number that knows its file, for the values of a base catalog.

    In a catalog given as data the number is 0, and `file` is the value's path, such as `<data>.models[2]`.
    """

    file: str

    @classmethod
    def of(cls, number: int, file: str) -> Line:
        line = cls(number)
        line.file = file
        return line


def problem_at(line: int | None, file: str, cause: str, fix: str = "") -> Problem:
    """A problem at `line` of `file`, or of the line's own file if it has one."""
    if isinstance(line, Line):
        return Problem(cause, fix, line.file, int(line) or None)
    return Problem(cause, fix, file, line)


class Located:
    """Where each value of a container stands and, for numbers and booleans, how it was spelt."""

    line: int
    lines: dict[Any, int]
    written: dict[Any, str]

    def at(self, line: int) -> Any:
        """Set up a new container that starts on `line`, and return it."""
        self.line, self.lines, self.written = line, {}, {}
        return self


class Map(dict[str, Any], Located):
    def take(self, other: Map, key: str) -> None:
        """Copy one key from `other`, with its line and spelling."""
        self[key], self.lines[key] = other[key], other.lines[key]
        self.written.pop(key, None)
        if key in other.written:
            self.written[key] = other.written[key]

    def without(self, *keys: str) -> Map:
        """A copy that lacks `keys`."""
        copy: Map = Map().at(self.line)
        for key in self:
            if key not in keys:
                copy.take(self, key)
        return copy


class List(list[Any], Located):
    pass


def line_of(node: Any, place: Place) -> int:
    """The line of the value at `place`, or else of the nearest container."""
    line: int = node.line
    for step in place:
        if isinstance(node, Located) and step in node.lines:
            line, node = node.lines[step], node[step]  # type: ignore[index]
    return line


def key_name(key: str) -> str:
    """As much of a key as a message may show: `{api_key:sk-1}`, with no space, is one key with a secret in it."""
    return re.split(r"[:=\s]", key, maxsplit=1)[0][:40]


def size_of(node: Any) -> int:
    """How many values `node` holds. Long text counts as several."""
    if isinstance(node, dict | list):
        return 1 + sum(map(size_of, node.values() if isinstance(node, dict) else node))
    return 1 + (len(node) // 100 if isinstance(node, str) else 0)


def rewritten(node: Any, change: Callable[[str], str]) -> Any:
    """A copy of `node` with `change` applied to each piece of text, keys included."""
    if isinstance(node, str):
        return change(node)
    if not isinstance(node, Map | List):
        return node
    copy: Any
    if isinstance(node, Map):
        copy = Map({change(key): rewritten(value, change) for key, value in node.items()})
        copy.lines = {change(key): line for key, line in node.lines.items()}
    else:
        copy = List(rewritten(value, change) for value in node)
        copy.lines = node.lines
    copy.line, copy.written = node.line, node.written
    return copy


def plain(node: Any) -> Any:
    """`node` as plain dicts, lists and strings."""
    if isinstance(node, dict):
        return {str.__str__(key): plain(value) for key, value in node.items()}
    if isinstance(node, list):
        return [plain(value) for value in node]
    return str.__str__(node) if isinstance(node, str) else node


def read_yaml(
    path: Path, problems: list[Problem], text: Callable[[str, int], str] | None = None, *, is_base: bool = False
) -> Any:
    """The document in `path`. Duplicate keys go to `problems`; `text` may replace each text value, given its line.

    Unquoted values are numbers, booleans or null as in JSON, and so is `.5`: `off`, `012` and dates are text.
    With `is_base`, each line is a `Line`, which names its file.

    Raises:
        CatalogError: The file cannot be read at all.
    """
    builder = _Builder(str(path), problems, text, is_base)
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise builder.fatal(f"cannot be read: {error.strerror}", "Check the path.", None) from None
    if len(data) > MAX_BYTES:
        raise builder.fatal("is over the limit of 10 MB", "Use prefixes or tenants to shorten it.", None)
    try:
        return builder.build(yaml.parse(data, Loader=_LOADER))
    except yaml.reader.ReaderError as error:
        line = data.count(b"\n", 0, error.position) + 1
        raise builder.fatal("has bytes that are not UTF-8 text", "Save the file as UTF-8.", line) from None
    except yaml.MarkedYAMLError as error:
        # The error's own text quotes the line, which may hold a key.
        marks = [mark.line for mark in (error.context_mark, error.problem_mark) if mark] or [0]
        near = b"\n".join(data.split(b"\n")[marks[0] : marks[-1] + 1])
        context = f" {error.context} from line {marks[0] + 1}" if error.context and marks[0] != marks[-1] else ""
        raise builder.fatal(f"is not valid YAML: {error.problem}{context}", _syntax_fix(near), marks[-1] + 1) from None


def _syntax_fix(near: bytes) -> str:
    if b"\t" in near:
        return "Indent with spaces, not tabs."
    if "\N{NO-BREAK SPACE}".encode() in near:
        return _RETYPE
    if b"```" in near:
        return "Remove the ``` lines of Markdown."
    return "Check the indentation, and put quotes round values that have *, {, ${ or ': ' in them."


class _Frame:
    """A mapping or list that is still being read. In a mapping, `key` is the one whose value comes next."""

    def __init__(self, node: Map | List, anchor: str | None, size_before: int) -> None:
        self.node = node
        self.anchor = anchor
        self.size_before = size_before
        self.depth = 1
        self.key: Any = _NO_KEY
        self.key_line = 0
        self.merges: list[Map] = []


class _Builder:
    """Builds from the parser's events, so that a limit stops the work at the point where it is passed."""

    def __init__(
        self, file: str, problems: list[Problem], text: Callable[[str, int], str] | None, is_base: bool
    ) -> None:
        self._file = file
        self._is_base = is_base
        self._problems = problems
        self._text = text
        self._stack = [_Frame(List().at(1), None, 0)]
        #: For each anchor: its value, its spelling, how many values it holds, and how deep.
        self._anchors: dict[str, tuple[Any, str | None, int, int]] = {}
        self._size = 0
        self._aliased = 0

    def fatal(self, cause: str, fix: str, line: int | None) -> CatalogError:
        return CatalogError([*self._problems, Problem(f"the file {cause}", fix, self._file, line)])

    def build(self, events: Iterator[Any]) -> Any:
        for event in events:
            kind, line = type(event), event.start_mark.line + 1
            if self._is_base:
                line = Line.of(line, self._file)
            if getattr(event, "tag", None) not in _STANDARD_TAGS:
                raise self.fatal("uses a YAML tag", "Remove the `!` tag; for a variable, write ${NAME}.", line)
            if kind is yaml.ScalarEvent:
                self._scalar(event, line)
            elif kind is yaml.MappingStartEvent or kind is yaml.SequenceStartEvent:
                self._check_depth(1, line)
                node = Map() if kind is yaml.MappingStartEvent else List()
                self._stack.append(_Frame(node.at(line), event.anchor, self._size))
            elif kind is yaml.MappingEndEvent or kind is yaml.SequenceEndEvent:
                self._close(self._stack.pop())
            elif kind is yaml.AliasEvent:
                self._alias(event.anchor, line)
        root = self._stack[0].node
        documents = [(document, root.lines[index]) for index, document in enumerate(root) if document is not None]
        if len(documents) > 1:
            raise self.fatal("has more than one YAML document", "Remove the `---` between them.", documents[1][1])
        return documents[0][0] if documents else None

    def _scalar(self, event: Any, line: int) -> None:
        value = text = event.value
        if event.implicit[0] and not text.isascii() and _TYPOGRAPHY.search(text):
            raise self.fatal(
                "has a no-break space, a wide colon or curly quotes where YAML needs plain ones", _RETYPE, line
            )
        written = None
        frame = self._stack[-1]
        is_key = frame.key is _NO_KEY and type(frame.node) is Map
        if not is_key:
            is_plain = event.implicit[0] and event.tag is None
            if is_plain and text in _WORDS:
                value, written = _WORDS[text], text
            elif is_plain and (number := _NUMBER.fullmatch(text)):
                value, written = float(text) if number.lastindex else int(text), text
            elif self._text:
                value = self._text(text, line)
        elif self._text and "${" in text:
            self._problems.append(
                Problem("a key has a variable in it", "Only values take variables.", self._file, line)
            )
        self._size += 1
        if event.anchor:
            self._anchors[event.anchor] = (value, written, 1, 0)
        self._add(value, None if value is None else written, line)

    def _alias(self, anchor: str, line: int) -> None:
        if anchor not in self._anchors:
            raise self.fatal(
                f"has the alias *{anchor[:40]} before its anchor is complete",
                "Put quotes round text that starts with *.",
                line,
            )
        value, written, size, depth = self._anchors[anchor]
        self._size += size
        self._aliased += size + (len(value) // 100 if isinstance(value, str) else 0)
        if self._aliased > MAX_ALIASED_VALUES:
            raise self.fatal(
                f"grows through aliases by over {MAX_ALIASED_VALUES:,} values", "Use fewer nested aliases.", line
            )
        self._check_depth(depth, line)
        self._add(value, written, line, depth)

    def _check_depth(self, depth: int, line: int) -> None:
        if len(self._stack) + depth > MAX_DEPTH:
            raise self.fatal(f"is nested over {MAX_DEPTH} levels deep", "Flatten it.", line)

    def _close(self, frame: _Frame) -> None:
        node = frame.node
        if isinstance(node, Map):
            for source in frame.merges:
                for key in source:
                    if key not in node:
                        node.take(source, key)
        self._size += 1
        if frame.anchor:
            self._anchors[frame.anchor] = (node, None, self._size - frame.size_before, frame.depth)
        self._add(node, None, node.line, frame.depth)

    def _add(self, value: Any, written: str | None, line: int, depth: int = 0) -> None:
        frame = self._stack[-1]
        frame.depth = max(frame.depth, depth + 1)
        node = frame.node
        key: Any
        if isinstance(node, List):
            key = len(node)
            node.append(value)
        elif frame.key is _NO_KEY:
            if not isinstance(value, str):
                raise self.fatal(
                    "has a key that is not text", "Put quotes round values that have { or [ in them.", line
                )
            frame.key, frame.key_line = str(value), line
            return
        else:
            key, line, frame.key = frame.key, frame.key_line, _NO_KEY
            if key == "<<":
                self._merge(frame, value, line)
                return
            if key in node:
                cause = f"the key {key_name(key)!r} appears twice, on lines {node.lines[key]} and {line}"
                self._problems.append(Problem(cause, "Keep one.", self._file, line))
                return
            node[key] = value
        node.lines[key] = line
        if written is not None:
            node.written[key] = written

    def _merge(self, frame: _Frame, value: Any, line: int) -> None:
        sources = value if isinstance(value, List) else [value]
        if not all(isinstance(source, Map) for source in sources):
            raise self.fatal("merges something that is no mapping", "Give `<<` the alias of a mapping.", line)
        frame.merges += sources
