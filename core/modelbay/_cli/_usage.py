"""`modelbay usage`."""

import datetime
import gzip
import os
import sys
import zlib
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from msgspec.structs import asdict

from modelbay._meter import Ledger, LoggedCall, LogReader, Totals
from modelbay._values import UsageError

from ._output import counted, note, show, show_json, show_table
from ._parser import WrongUsageError

_COLUMNS = ("CALLS", "FAILED", "ATTEMPTS", "INPUT", "CACHED", "OUTPUT", "USD", "NO-USAGE", "NO-PRICE")


def summarise(
    files: Sequence[Path], by: str, since: datetime.datetime | None, before: datetime.datetime | None, as_json: bool
) -> None:
    dimensions = by.replace(",", " ").split()
    ledger = Ledger()
    try:
        ledger.by(dimensions)
    except UsageError as error:
        raise WrongUsageError(f"argument --by: {error}") from None
    start = since or datetime.datetime.min.replace(tzinfo=datetime.UTC)
    end = before or datetime.datetime.max.replace(tzinfo=datetime.UTC)
    readers: list[LogReader] = []
    # Patterns that overlap, or a link to the current log, name a file twice.
    for file in {os.path.realpath(file): file for file in files}.values():
        for call in _calls(file, readers):
            if start <= call.at < end:
                ledger.add(call)

    total = ledger.total()
    groups = sorted(ledger.by(dimensions).items(), key=lambda item: (-(item[1].cost or 0), str(item[0])))
    if as_json:
        rows = [dict(zip(dimensions, group, strict=True)) | _document(totals) for group, totals in groups]
        left_out = sum(reader.damaged + reader.torn for reader in readers)
        show_json({"groups": rows, "total": _document(total), "unread_lines": left_out})
    elif not groups:
        show("No calls.")
    else:
        labelled = [(tuple(value or "-" for value in group), totals) for group, totals in groups]
        if dimensions:
            labelled.append((("total", *" " * (len(dimensions) - 1)), total))
        heading = (*map(str.upper, dimensions), *_COLUMNS)
        show_table(heading, [(*labels, *_cells(totals)) for labels, totals in labelled], numbers=_COLUMNS)


def _calls(path: Path, readers: list[LogReader]) -> Iterator[LoggedCall]:
    opener: Any = gzip.open if path.suffix == ".gz" else open
    call = None
    with nullcontext(sys.stdin.buffer) if str(path) == "-" else opener(path, "rb") as file:
        readers.append(reader := LogReader(file, str(path)))
        try:
            for call in reader:
                yield call
        except (EOFError, gzip.BadGzipFile, zlib.error) as error:
            raise UsageError(f"{path}: cannot unpack it: {error}") from None
    if reader.damaged and call is None:
        number, fault = reader.first_damaged[0]
        raise UsageError(f"{path}: no line of this file is from a usage log. Line {number}: {fault}")
    for number, fault in reader.first_damaged:
        note(f"{path}:{number}: this line is damaged: {fault}")
    if reader.damaged:
        note(f"{path}: the totals leave out {counted(reader.damaged, 'damaged line')}.")
    if reader.torn:
        note(f"{path}: the totals leave out the last line, which is incomplete.")


def _document(totals: Totals) -> dict[str, object]:
    return asdict(totals) | {"cost": totals.cost and round(totals.cost, 9)}


def _cells(totals: Totals) -> list[str]:
    tokens = (totals.input_tokens, totals.cached_tokens, totals.output_tokens)
    cost = "?" if totals.cost is None else f"{totals.cost:,.6f}"
    if totals.cost is not None and (totals.without_usage or totals.without_price):
        cost = f">={cost}"
    return [
        *(f"{count:,}" for count in (totals.calls, totals.failed_calls, totals.attempts)),
        *("?" if count is None else f"{count:,}" for count in tokens),
        cost,
        *(f"{count:,}" if count else "" for count in (totals.without_usage, totals.without_price)),
    ]
