"""Calls, tokens and cost: totals in memory, and a usage log on disk."""

from ._ledger import DIMENSIONS, Dimension, Ledger, Totals
from ._log import LoggedAttempt, LoggedCall, LogReader
from ._meter import Meter

__all__ = ["DIMENSIONS", "Dimension", "Ledger", "LogReader", "LoggedAttempt", "LoggedCall", "Meter", "Totals"]
