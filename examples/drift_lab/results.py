"""The figures of a run, and the table of the runs that tell the story."""

from collections import Counter
from dataclasses import dataclass

from modelbay import CallError

from .lab import BLANK, MISSED, UNMETERED, Controls, Observed

STORY = {
    "v2 from call 5, v1 mapping, left empty": Controls("v2", "v1", "empty"),
    "the same, failing (modelbay)": Controls("v2", "v1", "fail"),
    "the same, with the v2 plugin": Controls("v2", "both", "fail"),
    "v1 pinned": Controls("v2", "v1", "fail", pinned=True),
    "v1 pinned but retired, left empty": Controls("retired", "v1", "empty", pinned=True),
    "v1 pinned but retired, failing (modelbay)": Controls("retired", "v1", "fail", pinned=True),
    "raw JSON, v1 throughout": Controls("v1", "raw", "empty"),
    "raw JSON, v2 from call 5": Controls("v2", "raw", "empty"),
    "raw JSON, v2 from call 5, failing": Controls("v2", "raw", "fail"),
}


@dataclass(frozen=True)
class Metrics:
    calls: int
    correct: int
    errors: int
    silent: int
    blank: int
    unmetered: int
    unmetered_tokens: int
    missed: int
    verdict: str
    detail: str


def measure(controls: Controls, calls: list[Observed]) -> Metrics:
    problems = Counter(problem for call in calls for problem in call.silent_problems)
    errors = {number: call.outcome for number, call in enumerate(calls, 1) if isinstance(call.outcome, CallError)}
    lost = sum(call.tokens for call in calls if UNMETERED in call.silent_problems)
    if problems:
        # Each kind of problem is one caller's, and with raw JSON each caller needs its own repair.
        verdict = f"silent drift in {_count(len(problems), 'place')}" if controls.adapter == "raw" else "silent drift"
        detail = (
            f"{_count(problems[BLANK], BLANK)}, {_count(problems[UNMETERED], UNMETERED)} ({lost:,} tokens), "
            f"{_count(problems[MISSED], MISSED)}"
        )
    elif errors:
        kinds = " or ".join(sorted({type(error).__name__ for error in errors.values()}))
        verdict, detail = "loud failure", f"calls {_numbers(list(errors))} raise {kinds}; nothing is silent"
    elif controls.adapter == "raw":
        verdict, detail = "leaky abstraction", "every call works, but each caller parses the vendor's JSON"
    else:
        verdict, detail = "correct", "every caller got the truth"
    return Metrics(
        calls=len(calls),
        correct=sum(call.is_correct for call in calls),
        errors=len(errors),
        silent=problems.total(),
        blank=problems[BLANK],
        unmetered=problems[UNMETERED],
        unmetered_tokens=lost,
        missed=problems[MISSED],
        verdict=verdict,
        detail=detail,
    )


def table(runs: dict[Controls, list[Observed]]) -> str:
    rows = [("Run", "Correct", "Errors", "Silent", "Verdict")]
    for title, controls in STORY.items():
        found = measure(controls, runs[controls])
        verdict = found.verdict if found.verdict == "correct" else f"{found.verdict}: {found.detail}"
        rows.append((title, f"{found.correct} of {found.calls}", str(found.errors), str(found.silent), verdict))
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def _numbers(numbers: list[int]) -> str:
    is_range = len(numbers) > 2 and numbers[-1] - numbers[0] == len(numbers) - 1
    return f"{numbers[0]} to {numbers[-1]}" if is_range else ", ".join(map(str, numbers))
