"""Calls, tokens and cost: totals in memory, and a usage log on disk."""

from ._ledger import Group, Ledger
from ._log import LoggedAttempt, LoggedCall, LogReader
from ._meter import Meter
from ._totals import Totals, add_totals

__all__ = ["Group", "Ledger", "LogReader", "LoggedAttempt", "LoggedCall", "Meter", "Totals", "add_totals"]
