"""When to start the next member beside one that has shown no output."""

import math
from collections.abc import Sequence

from modelbay._calls import Call, Member, overdue_after
from modelbay._runtime import now
from modelbay._values import Request

#: An event loop may fire a timer this much early.
TIMER_SLACK = 0.001
#: The share of a timeout that is kept for the next member. A member that has never answered may be slow and healthy,
#: so it is given more of the time if the next is known to be quick.
_USUAL_RESERVE = 1 / 3
_MIN_RESERVE = 0.1
_MAX_RESERVE = 0.75
_MIN_TRIAL_SECONDS = 1.0
_MAX_TRIAL_DOUBLINGS = 4


def rescue_at(member: Member, began: float, waiting: Sequence[Member], request: Request, call: Call) -> float:
    """The time that lets one of the `waiting` members answer before the deadline, if `member` stays silent."""
    if call.deadline == math.inf:
        return math.inf
    earliest = call.deadline - call.time_allowed * _MAX_RESERVE
    if now() < earliest - TIMER_SLACK:
        return earliest  # most calls end before this, and the race asks again if this one does not
    usual = member.usual_times(request, call)
    others = [other.usual_times(request, call) for other in waiting]
    needed = max((times.whole for times in others if times), default=0.0)
    share = _MIN_RESERVE if usual is None and all(others) else _USUAL_RESERVE
    reserve = min(max(call.time_allowed * share, needed * 1.5), call.time_allowed * _MAX_RESERVE)
    last_call = call.deadline - reserve
    time_left = call.deadline - began
    if began >= last_call:
        # Any of the rest may be silent too, so they start in quick succession, with half of the time still left.
        spare = max(time_left - max(time_left / 2, needed * 1.5), 0.0)
        return began + spare / (len(waiting) + 1)
    if usual is not None and usual.first_output < time_left:
        return max(last_call, began + overdue_after(usual.first_output, time_left))
    return last_call


def trial_ends_at(member: Member, began: float, request: Request, call: Call) -> float:
    """The same for a member whose circuit is open, which keeps no caller waiting for long.

    The time doubles with each trial that was overtaken, so that a member which has become slower can still pass one.
    """
    usual = member.usual_times(request, call)
    seconds = max(overdue_after(usual.whole, math.inf) if usual else 0.0, _MIN_TRIAL_SECONDS)
    return began + seconds * 2.0 ** min(member.unanswered_trials(), _MAX_TRIAL_DOUBLINGS)
