"""The lines that `embed` reads, a few at a time."""

import io
import os
import re
import sys
from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

from modelbay._values import UsageError

from ._output import one_line
from ._parser import WrongUsageError

MAX_LINE_CHARACTERS = 1_000_000
#: The first chunk is small, so that progress and mistakes show at once. Each further one is twice as large.
_FIRST_CHUNK_LINES = 64
_MAX_CHUNK_LINES = 2048
_MAX_CHUNK_CHARACTERS = 4_000_000
_LISTED_LINES = 10
#: Bytes that are no UTF-8, and the NUL that marks UTF-16 and binary files.
_NO_TEXT = re.compile("[\0\udc80-\udcff]")


class Line(NamedTuple):
    file: str
    number: int
    text: str

    def __str__(self) -> str:
        return f"line {self.number}" if self.file == "-" else f"{one_line(self.file)}:{self.number}"


class Lines:
    """The texts of some files. Without `allow_gaps`, a blank line before a text is an error.

    Attributes:
        total_bytes: The size of all files, or `None` if one is a pipe.
        bytes_read: About how much of that has been read.
    """

    def __init__(self, files: Sequence[str], *, allow_gaps: bool) -> None:
        if not files and sys.stdin.isatty():
            raise WrongUsageError("name a file, or pipe lines in")
        self._files = files or ["-"]
        self._allow_gaps = allow_gaps
        self._first_blanks: list[Line] = []
        self._blank_count = 0
        self.bytes_read = 0
        # This also finds a misspelt name before any call is paid for.
        size = sum(os.path.getsize(file) for file in self._files if file != "-")
        self.total_bytes = size if all(file != "-" and os.path.isfile(file) for file in self._files) else None

    def chunks(self) -> Iterator[list[Line]]:
        chunk: list[Line] = []
        characters, max_lines = 0, _FIRST_CHUNK_LINES
        for line in self._texts():
            chunk.append(line)
            characters += len(line.text)
            if len(chunk) == max_lines or characters >= _MAX_CHUNK_CHARACTERS:
                yield chunk
                chunk, characters, max_lines = [], 0, min(2 * max_lines, _MAX_CHUNK_LINES)
        if chunk:
            yield chunk

    def blanks(self) -> str:
        """Names the blank lines so far, if there were any."""
        return listed(self._first_blanks, self._blank_count)

    def _texts(self) -> Iterator[Line]:
        for file in self._files:
            for line in self._read(file):
                if not line.text.strip():
                    self._blank_count += 1
                    if self._blank_count <= _LISTED_LINES:
                        self._first_blanks.append(line)
                elif self._blank_count and not self._allow_gaps:
                    raise UsageError(
                        f"{self._first_blanks[0]} is blank and has no vector, so the rows after it would not match "
                        "their lines. Remove it, pass --skip-blank, or write JSON lines"
                    )
                else:
                    yield line

    def _read(self, file: str) -> Iterator[Line]:
        with sys.stdin.buffer if file == "-" else open(file, "rb") as binary:
            stream = io.TextIOWrapper(binary, "utf-8-sig", "surrogateescape")
            for number, text in enumerate(iter(partial(stream.readline, MAX_LINE_CHARACTERS + 1), ""), 1):
                line = Line(file, number, text.removesuffix("\n"))
                if _NO_TEXT.search(text):
                    raise UsageError(f"{line} is not UTF-8 text; save the file as UTF-8")
                if len(line.text) > MAX_LINE_CHARACTERS:
                    raise UsageError(f"{line} has more than {MAX_LINE_CHARACTERS:,} characters; split it")
                self.bytes_read += len(text.encode())
                yield line


def listed(lines: Sequence[Line], count: int) -> str:
    """Names the first of `count` lines."""
    more = f" and {count - _LISTED_LINES:,} more" if count > _LISTED_LINES else ""
    return ", ".join(map(str, lines[:_LISTED_LINES])) + more
