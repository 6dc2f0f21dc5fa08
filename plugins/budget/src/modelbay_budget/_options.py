"""The plugin's `opts`."""

import datetime
import re
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field, field_validator

from modelbay import LocalPath, Options

from ._store import Account, to_units

_Dollars = Annotated[float, Field(ge=0, le=1_000_000)]


class Budget(Options):
    """So many dollars for each owner, tenant or value of a tag, or for all calls together."""

    per: str = Field(description="`owner`, `tenant`, `tag:NAME`, or `all` for one budget that every call shares.")
    usd: _Dollars = Field(description="US dollars for each value in each period.")
    period: Literal["day", "month"] = Field(description="A calendar day or month in UTC.")
    usd_for: dict[str, _Dollars] = Field(default={}, description="Other amounts for some values.")
    optional: bool = Field(default=False, description="Leave calls without such a value out of this budget.")

    @field_validator("per")
    @classmethod
    def _check_per(cls, per: str) -> str:
        if not re.fullmatch(r"owner|tenant|all|tag:[A-Za-z0-9_.-]{1,64}", per):
            raise ValueError("write owner, tenant, all, or a tag's name as in tag:customer")
        return per

    def account(self, holder: str, at: datetime.datetime) -> Account:
        """The account of `holder` (an owner, tenant or tag value) for the period that contains `at`."""
        period = at.strftime("%Y-%m-%d" if self.period == "day" else "%Y-%m")
        return Account(self.per, period, holder, to_units(self.usd_for.get(holder, self.usd)))


class BudgetOptions(Options):
    """The budgets, and where their counts are kept."""

    budgets: list[Budget] = Field(min_length=1, description="A call must fit all that apply to it.")
    file: LocalPath = Field(
        default=Path("spend.db"),
        validate_default=True,
        description="The SQLite file, on a local disk. It is not used if another plugin, such as redis, has a store.",
    )
    max_tokens: int = Field(default=4096, ge=1, description="Sent with a request that has no `max_tokens` of its own.")
    live_turn_usd: float | None = Field(
        default=None, gt=0, le=1000, description="Reserved for each turn of a live session. Without it, none may open."
    )

    @field_validator("budgets")
    @classmethod
    def _check_distinct(cls, budgets: list[Budget]) -> list[Budget]:
        if len({(budget.per, budget.period) for budget in budgets}) < len(budgets):
            raise ValueError("two budgets have the same `per` and `period`; keep one, with `usd_for` for exceptions")
        return budgets
