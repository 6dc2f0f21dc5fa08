"""`modelbay usage --html`: one page, with no script and nothing to fetch."""

import datetime
import html
from collections import defaultdict
from collections.abc import Iterable, Sequence
from importlib.resources import files
from string import Template

from modelbay._meter import Group, Ledger, LoggedCall, Totals, add_totals

from ._output import counted, one_line

_MAX_ROWS = 200
_COLOURED_MODELS = 5
_HOUR, _DAY = datetime.timedelta(hours=1), datetime.timedelta(days=1)
#: Each row has the longest span of a log that it suits, the bars' unit, a step in time that is short enough to
#: land in every bar, and how much of an ISO date labels a bar.
_UNITS = (
    (2 * _DAY, "hour", _HOUR, len("2030-01-31 09:00")),
    (100 * _DAY, "day", _DAY, len("2030-01-31")),
    (3000 * _DAY, "month", _DAY, len("2030-01")),
    (datetime.timedelta.max, "year", 365 * _DAY, len("2030")),
)


class Timeline:
    """The cost of each model in each hour that has calls, in UTC."""

    def __init__(self) -> None:
        self.hours: defaultdict[datetime.datetime, defaultdict[str, float]] = defaultdict(lambda: defaultdict(float))

    def add(self, call: LoggedCall) -> None:
        at = call.at.astimezone(datetime.UTC)
        costs = self.hours[at.replace(minute=0, second=0, microsecond=0)]
        for attempt in call.attempts:
            if attempt.cost:
                costs[attempt.model] += attempt.cost


def costliest_first(groups: dict[Group, Totals]) -> list[tuple[Group, Totals]]:
    return sorted(groups.items(), key=lambda item: (-(item[1].cost or 0), str(item[0])))


def page(ledger: Ledger, timeline: Timeline, dimensions: Sequence[str], unread_lines: int) -> str:
    """The whole page. It is ASCII, so that it reads the same whatever the encoding of the file or terminal."""
    total = ledger.total()
    period, body = "No calls.", ""
    if timeline.hours:
        period = f"{min(timeline.hours).date()} to {max(timeline.hours).date()}, in UTC."
        tables = dict.fromkeys([("model",), ("owner",), tuple(dimensions)])
        body = _summary(total) + _chart(ledger, timeline) + "".join(_table(ledger, by, total) for by in tables if by)
    if unread_lines:
        period += f" This leaves out {counted(unread_lines, 'damaged line')} of the logs."
    template = Template(files(__package__).joinpath("usage.html").read_text(encoding="utf-8"))
    return template.substitute(period=period, body=body).encode("ascii", "xmlcharrefreplace").decode()


def _summary(total: Totals) -> str:
    figures = {
        "Spend": _cost(total),
        "Calls": _count(total.calls),
        "Failed": _count(total.failed_calls),
        "Input tokens": _count(total.input_tokens),
        "Output tokens": _count(total.output_tokens),
    }
    tiles = "".join(f"<div><dt>{title}<dd>{figure}</div>" for title, figure in figures.items())
    caveat = ""
    if total.without_usage or total.without_price:
        caveat = (
            f"<p class=note>≥ marks a lower bound, and ? an unknown. {counted(total.without_usage, 'request')} "
            f"reported no usage or only part of it, and {total.without_price:,} had no price.</p>"
        )
    return f"<dl>{tiles}</dl>{caveat}\n"


def _chart(ledger: Ledger, timeline: Timeline) -> str:
    unit, bars = _bars(timeline)
    highest = max(sum(costs.values()) for costs in bars.values())
    if not highest:
        return ""
    models = [str(group[0]) for group, totals in costliest_first(ledger.by(["model"])) if totals.cost]
    coloured = models[:_COLOURED_MODELS]
    columns, rows = [], []
    for label, costs in bars.items():
        spend = sum(costs.values())
        parts = [costs.get(model, 0.0) for model in coloured]
        parts.append(sum(cost for model, cost in costs.items() if model not in coloured))
        stack = "".join(
            f'<i class=c{n} style="height:{part / highest:.3%}"></i>' for n, part in enumerate(parts) if part
        )
        columns.append(f'<div title="{label}: {_dollars(spend)}">{stack}</div>')
        rows.append(f"<tr><th>{label}<td>{_dollars(spend)}")
    names = [*coloured, "other models"] if len(models) > len(coloured) else coloured
    legend = "".join(f"<li><i class=c{n}></i>{_text(name)}" for n, name in enumerate(names))
    ends = "".join(f"<span>{label}</span>" for label in dict.fromkeys([min(bars), max(bars)]))
    return (
        f"<section><h2>Spend by {unit}</h2><p class=axis>{_dollars(highest)}</p>"
        f'<div class=chart role=img aria-label="Spend by {unit}; the figures follow">{"".join(columns)}</div>'
        f"<p class=axis>{ends}</p><ul class=legend>{legend}</ul>"
        f"<details><summary>Figures</summary><table>{''.join(rows)}</table></details></section>\n"
    )


def _bars(timeline: Timeline) -> tuple[str, dict[str, defaultdict[str, float]]]:
    """The unit, and each bar's costs by model. Quiet times have their bars too."""
    first, last = min(timeline.hours), max(timeline.hours)
    unit, step, length = next(row[1:] for row in _UNITS if last - first < row[0])
    moments = [first + number * step for number in range((last - first) // step + 1)]
    bars: dict[str, defaultdict[str, float]] = {}
    for moment in sorted({*moments, *timeline.hours}):
        bar = bars.setdefault(moment.isoformat(" ")[:length], defaultdict(float))
        for model, cost in timeline.hours.get(moment, {}).items():
            bar[model] += cost
    return unit, bars


def _table(ledger: Ledger, dimensions: Sequence[str], total: Totals) -> str:
    groups = costliest_first(ledger.by(dimensions))
    rows = [_row(map(_text, group), totals, total) for group, totals in groups[:_MAX_ROWS]]
    if len(groups) > _MAX_ROWS:
        rest = Totals()
        for _, totals in groups[_MAX_ROWS:]:
            add_totals(rest, totals)
        rows.append(_row([f"<em>{len(groups) - _MAX_ROWS:,} more; --csv has them all</em>"], rest, total))
    names = [_text(dimension.removeprefix("tag:")) for dimension in dimensions]
    heading = "<td>Spend<td class=wide>Share<td>Calls<td class=wide>Failed<td class=wide>Input<td class=wide>Output"
    return (
        f"<section><h2>By {' and '.join(names)}</h2>"
        f"<table><thead><tr><th>{' · '.join(names)}{heading}<tbody>{''.join(rows)}</table></section>\n"
    )


def _row(labels: Iterable[str], totals: Totals, total: Totals) -> str:
    share = f"{(totals.cost or 0) / (total.cost or 1):.1%}"
    details = [_count(count) for count in (totals.failed_calls, totals.input_tokens, totals.output_tokens)]
    return (
        f'<tr><th>{" · ".join(labels)}<i class=share style="width:{share}"></i><td>{_cost(totals)}'
        f"<td class=wide>{'?' if totals.cost is None else share}<td>{totals.calls:,}"
        + "".join(f"<td class=wide>{detail}" for detail in details)
    )


def _text(value: str | None) -> str:
    """Text from the log as HTML: escaped, and isolated so that right-to-left text cannot reorder its neighbours."""
    return "<em>none</em>" if value is None else f"<bdi>{html.escape(one_line(value))}</bdi>"


def _count(count: int | None) -> str:
    return "?" if count is None else f"{count:,}"


def _cost(totals: Totals) -> str:
    if totals.cost is None:
        return "?"
    return ("≥ " if totals.without_usage or totals.without_price else "") + _dollars(totals.cost)


def _dollars(amount: float) -> str:
    return f"${amount:,.{6 if 0 < amount < 0.01 else 2}f}"
