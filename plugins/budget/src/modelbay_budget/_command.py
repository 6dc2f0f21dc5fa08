"""`modelbay budget`."""

import argparse
import json
import sys
from contextlib import closing
from typing import Any

from modelbay import Command

from ._books import utc_now
from ._options import Budget
from ._sqlite import chosen_store
from ._store import UNITS_PER_DOLLAR, Balance, SpendStore

_AMOUNTS = ("usd", "spent", "reserved", "left")


def main(command: Command) -> None:
    parser = argparse.ArgumentParser("modelbay budget", description="Show what is left of each budget.")
    parser.add_argument("values", nargs="*", metavar="VALUE", help="only these owners, tenants or tag values")
    parser.add_argument("--json", action="store_true", help="print JSON")
    arguments = parser.parse_args(command.arguments)
    with closing(chosen_store(command.options, command.call_hook)) as store:
        rows = [row for budget in command.options.budgets for row in _rows(budget, store, arguments.values)]
    sys.stdout.write(json.dumps(rows, indent=2) + "\n" if arguments.json else _table(rows))


def _rows(budget: Budget, store: SpendStore, values: list[str]) -> list[dict[str, Any]]:
    """Those with the least left first. A `value` of `None` stands for any that has not been used."""
    now = utc_now()
    period = budget.account("", now).period
    balances = store.balances(budget.per, period)
    holders: list[str | None] = [*(values or sorted({*balances, *budget.usd_for}))] or [None]
    rows = []
    for holder in [""] if budget.per == "all" else holders:
        limit = budget.account(holder or "", now).limit
        balance = balances.get(holder or "", Balance())
        amounts = (limit, balance.spent, balance.reserved, max(balance.left_of(limit), 0))
        dollars = {name: units / UNITS_PER_DOLLAR for name, units in zip(_AMOUNTS, amounts, strict=True)}
        rows.append({"per": budget.per, "period": period, "value": holder, **dollars})
    return sorted(rows, key=lambda row: row["left"])


def _table(rows: list[dict[str, Any]]) -> str:
    lines = [["PER", "PERIOD", *map(str.upper, _AMOUNTS), "VALUE"]]
    for row in rows:
        # A tag's value may come from a customer, and must not drive the terminal.
        value = "(each)" if row["value"] is None else repr(row["value"])[1:-1] or "-"
        lines.append([row["per"], row["period"], *(f"{row[name]:,.6f}" for name in _AMOUNTS), value])
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "".join(
        "  ".join([per.ljust(widths[0]), period.ljust(widths[1]), *map(str.rjust, amounts, widths[2:]), value]) + "\n"
        for per, period, *amounts, value in lines
    )
