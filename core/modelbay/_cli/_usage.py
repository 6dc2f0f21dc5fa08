"""`modelbay usage`."""

import csv
import datetime
import gzip
import os
import re
import sys
import zlib
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from msgspec.structs import asdict

from modelbay._meter import Ledger, LoggedCall, LogReader, Totals
from modelbay._values import UsageError

from ._output import counted, note, one_line, show, show_json, show_table
from ._parser import WrongUsageError
from ._usage_page import Timeline, costliest_first, page

_COLUMNS = ("CALLS", "FAILED", "ATTEMPTS", "INPUT", "CACHED", "OUTPUT", "USD", "NO-USAGE", "NO-PRICE")
#: A cell also starts after a semicolon, where that is the separator. The full-width signs count in East Asian locales.
_FORMULA_START = re.compile(r"""(?:^|(?<=;))(?=[ "]*[-=+@'\uff0b\uff0d\uff1d\uff20])""")


class Summary:
    """The totals of some logs, in each of the command's forms."""

    def __init__(
        self,
        files: Sequence[Path],
        by: str,
        since: datetime.datetime | None,
        before: datetime.datetime | None,
        *,
        over_time: bool,
    ) -> None:
        self._dimensions = list(dict.fromkeys(by.replace(",", " ").split()))
        try:
            self._ledger = Ledger(self._dimensions)
        except UsageError as error:
            raise WrongUsageError(f"argument --by: {error}") from None
        self._timeline = Timeline()
        start = since or datetime.datetime.min.replace(tzinfo=datetime.UTC)
        end = before or datetime.datetime.max.replace(tzinfo=datetime.UTC)
        readers: list[LogReader] = []
        # Patterns that overlap, or a link to the current log, name a file twice.
        for file in {os.path.realpath(file): file for file in files}.values():
            for call in _calls(file, readers):
                if start <= call.at < end:
                    self._ledger.add(call)
                    if over_time:
                        self._timeline.add(call)
        self._unread_lines = sum(reader.damaged + reader.torn for reader in readers)
        self._groups = costliest_first(self._ledger.by(self._dimensions))

    def show_table(self) -> None:
        if not self._groups:
            show("No calls.")
            return
        labelled = [(tuple(value or "-" for value in group), totals) for group, totals in self._groups]
        if self._dimensions:
            blanks = [" "] * (len(self._dimensions) - 1)
            labelled.append((("total", *blanks), self._ledger.total()))
        heading = (*map(str.upper, self._dimensions), *_COLUMNS)
        show_table(heading, [(*labels, *_cells(totals)) for labels, totals in labelled], numbers=_COLUMNS)

    def show_json(self) -> None:
        rows = [dict(zip(self._dimensions, group, strict=True)) | _document(totals) for group, totals in self._groups]
        show_json({"groups": rows, "total": _document(self._ledger.total()), "unread_lines": self._unread_lines})

    def show_csv(self) -> None:
        """One row for each group. There is none for the total, since summing a column would count it again."""
        writer = csv.writer(sys.stdout, lineterminator="\n")
        writer.writerow([*map(_inert, self._dimensions), *Totals.__struct_fields__])
        for group, totals in self._groups:
            amounts = asdict(totals) | {"cost": None if totals.cost is None else f"{totals.cost:.9f}"}
            writer.writerow([*(_inert(value or "") for value in group), *amounts.values()])

    def write_page(self, path: str) -> None:
        text = page(self._ledger, self._timeline, self._dimensions, self._unread_lines)
        if path == "-":
            show(text, end="")
        else:
            Path(path).write_text(text, encoding="ascii")


def _inert(text: str) -> str:
    """`text` on one line, with an apostrophe wherever a spreadsheet could see the start of a formula."""
    return _FORMULA_START.sub("'", one_line(text))


def _calls(path: Path, readers: list[LogReader]) -> Iterator[LoggedCall]:
    """The calls in one log, with a note on what was left out. Its reader, which counts those lines, joins `readers`."""
    opener: Any = gzip.open if path.suffix == ".gz" else open
    call = None
    with nullcontext(sys.stdin.buffer) if str(path) == "-" else opener(path, "rb") as file:
        reader = LogReader(file, str(path))
        readers.append(reader)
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
