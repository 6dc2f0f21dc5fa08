"""The calls that the next closing of a runtime will end."""

from modelbay._values import UsageError

from ._blocking_loop import is_running
from ._interrupt import Interruptible
from ._threads import call_on


def closed_error() -> UsageError:
    return UsageError("the registry was closed during this call")


class OpenCalls(set[Interruptible]):
    """They may be on any loop.

    Attributes:
        ended: True before the first is cancelled. Cancellations arrive one by one, and a call that is still to get
            its own must not take the slot that another has freed, or retry on a connection that has been closed.
    """

    ended = False

    def end(self) -> None:
        self.ended = True
        for call in list(self):
            if is_running(call.loop):
                call.interrupt(closed_error())
            else:
                call_on(call.loop, call.interrupt, closed_error())
