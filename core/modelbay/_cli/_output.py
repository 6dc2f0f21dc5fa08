"""Results go to standard output and the rest to standard error, always as text that cannot drive a terminal."""

import json
import re
import sys
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import NamedTuple
from unicodedata import combining, east_asian_width

_CONTROLS = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f]|\r(?!\n)")


def harmless(text: str) -> str:
    """`text` with every control character escaped, except tabs and line ends."""
    return _CONTROLS.sub(lambda match: repr(match[0])[1:-1], text)


def one_line(text: str) -> str:
    return text if text.isprintable() else repr(text)[1:-1]


def show(text: str, end: str = "\n") -> None:
    sys.stdout.write(harmless(text) + end)
    sys.stdout.flush()


def note(text: str) -> None:
    sys.stderr.write(f"modelbay: {harmless(text)}\n")


def show_json(document: object) -> None:
    show(json.dumps(document, indent=2))


def show_table(heading: Sequence[str], rows: Iterable[Sequence[object]], *, numbers: Collection[str] = ()) -> None:
    """One line a row, whatever the terminal's width, for grep. Empty columns are left out; `numbers` align right."""
    cells = [["" if cell is None else one_line(str(cell)) for cell in row] for row in rows]
    columns = []
    for title, *column in zip(heading, *cells, strict=True):
        if any(column):
            texts = [cell or "-" for cell in (title, *column)]
            width = max(map(_width, texts))
            align = str.rjust if title in numbers else str.ljust
            columns.append([align(text, width + len(text) - _width(text)) for text in texts])
    show("\n".join("  ".join(line).rstrip() for line in zip(*columns, strict=True)))


def _width(text: str) -> int:
    """Terminal cells: none for a combining accent, two for a wide character."""
    if text.isascii():
        return len(text)
    return sum(0 if combining(char) else 2 if east_asian_width(char) in "WF" else 1 for char in text)


class Branch(NamedTuple):
    label: str
    details: Sequence[str] = ()
    children: Sequence["Branch"] = ()


def show_tree(root: Branch) -> None:
    show("\n".join(_tree_lines(root, "", "")))


def _tree_lines(branch: Branch, first: str, rest: str) -> Iterator[str]:
    yield first + one_line(branch.label)
    for detail in branch.details:
        yield rest + ("│ " if branch.children else "  ") + one_line(detail)
    for number, child in enumerate(branch.children, 1):
        joint, below = ("└── ", "    ") if number == len(branch.children) else ("├── ", "│   ")
        yield from _tree_lines(child, rest + joint, rest + below)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
