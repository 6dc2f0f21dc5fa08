"""Event loops, threads and processes: what lets one async call path serve every kind of caller."""

from ._clock import now
from ._interrupt import Interruptible
from ._open_calls import OpenCalls, closed_error
from ._per_process import PerProcess
from ._runtime import Runtime, result_of
from ._threads import Mailbox, NativeLock, call_on, in_thread, new_mailbox, start_thread

__all__ = [
    "Interruptible",
    "Mailbox",
    "NativeLock",
    "OpenCalls",
    "PerProcess",
    "Runtime",
    "call_on",
    "closed_error",
    "in_thread",
    "new_mailbox",
    "now",
    "result_of",
    "start_thread",
]
