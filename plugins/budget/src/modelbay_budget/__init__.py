"""Caps what each owner, tenant or tag value spends in a day or a month."""

from collections.abc import Callable
from typing import Any

from modelbay import Route, WrapperFactory, hookimpl

from ._books import Books
from ._options import Budget, BudgetOptions
from ._sqlite import SqliteSpendStore, chosen_store
from ._store import Account, Balance, Change, SpendStore, modelbay_spend_store
from ._wrapper import BudgetLlm

__all__ = ["Account", "Balance", "Budget", "BudgetOptions", "Change", "SpendStore"]


@hookimpl
def modelbay_plugin_options() -> type[BudgetOptions]:
    return BudgetOptions


@hookimpl
def modelbay_hookspecs() -> list[Callable[..., object]]:
    return [modelbay_spend_store]


@hookimpl
def modelbay_wrapper(options: BudgetOptions, call_hook: Callable[[str], list[Any]]) -> WrapperFactory[Any]:
    store = chosen_store(options, call_hook)
    books = Books(store)

    def build(llm: Route) -> Route:
        if isinstance(store, SqliteSpendStore) and not options.file.parent.is_dir():
            raise ValueError(f"the folder of its `file`, {options.file.parent}, does not exist; create it")
        return BudgetLlm(llm, options, books)

    return WrapperFactory.for_every_call("budget", build, close=books.close)
