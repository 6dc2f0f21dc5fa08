"""How long calls usually take, and when one is overdue."""

from collections import deque
from typing import NamedTuple

_SAMPLES = 64


class RecentSeconds:
    """The latest durations of something."""

    def __init__(self) -> None:
        self._samples: deque[float] = deque(maxlen=_SAMPLES)

    def add(self, seconds: float) -> None:
        self._samples.append(seconds)

    def percentile(self, share: float) -> float:
        """0 while there are no samples."""
        ordered = sorted(self._samples)
        return ordered[int(len(ordered) * share)] if ordered else 0.0


class UsualTimes(NamedTuple):
    """Seconds at the 95th percentile. A plain call's first output is its whole answer."""

    first_output: float
    whole: float


class Latencies:
    """The recent answers of one endpoint to one kind of call."""

    def __init__(self) -> None:
        self._first_output = RecentSeconds()
        self._whole = RecentSeconds()

    def add(self, first_output: float, whole: float) -> None:
        self._first_output.add(first_output)
        self._whole.add(whole)

    def usual(self) -> UsualTimes:
        return UsualTimes(self._first_output.percentile(0.95), self._whole.percentile(0.95))


def overdue_after(usual: float, time_left: float) -> float:
    """The seconds of silence that are well past the `usual` time.

    Where that leaves little of `time_left`, it is halfway from the usual time to the deadline.
    """
    well_past = usual * 1.25 + 0.1
    return min(well_past, (usual + time_left) / 2) if usual < time_left else well_past
