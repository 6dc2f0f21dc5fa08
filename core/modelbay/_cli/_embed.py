"""Embeds lines chunk by chunk, so that memory stays the same however many there are."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from modelbay._calls import BaseLlm
from modelbay._values import CallError, ContextLengthError, DriftError, Embeddings

from ._embed_input import Line, Lines, listed
from ._embed_output import Writer
from ._output import counted, one_line

_BAR_CELLS = 30


def embed_lines(llm: BaseLlm, lines: Lines, writer: Writer, settings: dict[str, Any]) -> str:
    """Write the vector of each line, and return a summary. `settings` are keywords of `BaseLlm.embed`.

    Raises:
        CallError: It names the lines that failed. The vectors before the first of them have been written.
    """
    dimensions = 0
    with _progress(lines, writer) as show_progress:
        for chunk in lines.chunks():
            try:
                vectors = llm.embed([line.text for line in chunk], **settings)
            except CallError as error:
                if isinstance(error.partial, Embeddings) and dimensions in (0, error.partial.dimensions):
                    writer.write(chunk[: min(error.failed_inputs, default=0)], error.partial)
                raise _with_lines(error, chunk) from None
            if dimensions not in (0, vectors.dimensions):
                raise DriftError(
                    f"the vectors had {dimensions} dimensions, and have {vectors.dimensions} at {chunk[0]}"
                )
            dimensions = vectors.dimensions
            settings = settings | {"space": vectors.space}
            writer.write(chunk, vectors)
            show_progress()
    summary = counted(writer.count, "vector")
    if writer.count:
        summary += f" of {dimensions} dimensions, in the space {one_line(settings['space'])}"
    return f"{summary}. Skipped as blank: {lines.blanks()}" if lines.blanks() else summary


def _with_lines(error: CallError, chunk: list[Line]) -> CallError:
    failed = [chunk[index] for index in error.failed_inputs] or chunk
    # The error's own message counts inputs from the chunk's start, which would mislead beside line numbers.
    cause = error.__cause__ if isinstance(error.__cause__, CallError) else error
    remarks = [cause.message.rstrip("."), f"No vector for {listed(failed, len(failed))}"]
    if isinstance(error, ContextLengthError):
        remarks.append("Split what is too long, or pass --truncate")
    return error.reworded(". ".join(remarks))


@contextmanager
def _progress(lines: Lines, writer: Writer) -> Iterator[Callable[[], None]]:
    """Gives a function that redraws the bar. It draws only on a terminal that the vectors do not also go to."""
    if not sys.stderr.isatty() or writer.stream.isatty():
        yield lambda: None
        return

    def draw(text: str) -> None:
        sys.stderr.write(f"\r{text}\x1b[K")
        sys.stderr.flush()

    def show() -> None:
        bar = ""
        if lines.total_bytes:
            share = min(1, lines.bytes_read / lines.total_bytes)
            bar = f"[{'#' * int(share * _BAR_CELLS):{_BAR_CELLS}}] {share:4.0%}  "
        draw(bar + counted(writer.count, "line"))

    try:
        yield show
    finally:
        draw("")
