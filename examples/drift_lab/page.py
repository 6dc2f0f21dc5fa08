"""The HTML page. Each run's events are laid out here over a minute; the page's script only shows them."""

import json
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path

from modelbay import CallError
from modelbay.wire import Json

from .lab import BLANK, MISSED, UNMETERED, Controls, Observed
from .results import STORY, measure

_WEB = Path(__file__).with_name("web")
_SECONDS = 60
_SECONDS_A_CALL = 7

_ADAPTERS = {
    "modelbay": "modelbay: a reply that fits no accepted shape raises DriftError.",
    "lenient": "A lenient adapter, the lab's counter-example: a field that it cannot find is left empty.",
    "raw": "A raw adapter, the lab's counter-example: it maps nothing, so failing on unmapped fields cannot help.",
}


def page(runs: dict[Controls, list[Observed]]) -> str:
    data = {
        "seconds": _SECONDS,
        "runs": {_key(controls): _run(controls, runs) for controls in runs},
        "story": {title: _key(controls) for title, controls in STORY.items()},
    }
    # With "<" escaped, no text in the data can end its script element.
    parts = {"DATA": json.dumps(data, separators=(",", ":")).replace("<", "\\u003c")}
    parts |= {"STYLE": _read("page.css"), "SCRIPT": _read("page.js")}
    pieces = _read("page.html").split("@@")
    return "".join(parts[piece] if index % 2 else piece for index, piece in enumerate(pieces))


def _read(name: str) -> str:
    return (_WEB / name).read_text(encoding="utf-8")


def _key(controls: Controls) -> str:
    return f"{controls.vendor} {controls.mapping} {controls.unmapped} {'pinned' if controls.pinned else 'latest'}"


def _run(controls: Controls, runs: dict[Controls, list[Observed]]) -> Json:
    calls = runs[controls]
    metrics = measure(controls, calls)
    strict = controls._replace(mapping="v1", unmapped="fail")
    events: list[Json] = []
    for index, call in enumerate(calls):
        for step, (who, tone, text) in enumerate(_steps(controls, call)):
            events.append(
                {"at": 2 + index * _SECONDS_A_CALL + step, "call": index, "who": who, "tone": tone, "text": text}
            )
    tone = "silent" if metrics.silent else "loud" if metrics.errors else "note" if controls.adapter == "raw" else "ok"
    events.append({"at": _SECONDS, "who": "verdict", "tone": tone, "text": metrics.verdict})
    return {
        "adapter": _ADAPTERS[controls.adapter],
        "calls": [{"prompt": call.truth.prompt, "version": call.version, "reply": call.reply} for call in calls],
        "events": events,
        "instead": f"Under modelbay, {measure(strict, runs[strict]).detail}." if metrics.silent else "",
        "metrics": asdict(metrics) | {"tone": tone},
    }


def _steps(controls: Controls, call: Observed) -> Iterator[tuple[str, str, str]]:
    """Who acts, how it went, and what happened."""
    yield "app", "", f"asks “{call.truth.prompt}”"
    ignored = ", ignoring the pin" if controls.pinned and call.version != "v1" else ""
    yield "vendor", "" if call.version == "v1" else "note", f"200 OK in {call.version}{ignored}"
    beliefs, problems = call.outcome, call.silent_problems
    if isinstance(beliefs, CallError):
        yield "adapter", "loud", f"{type(beliefs).__name__}: {beliefs.message}"
        return
    if controls.adapter == "raw":
        yield "adapter", "", "passes the JSON on"
    else:
        yield "adapter", "", "leaves fields empty" if problems else f"maps {call.version}"
    if BLANK in problems:
        yield "agent", "silent", "blank answer"
    else:
        said = f"“{beliefs.answer}”" if beliefs.answer else "nothing to show"
        yield "agent", "ok", f"{said}, cut off" if beliefs.cut_off else said
    if UNMETERED in problems:
        yield "meter", "silent", f"{beliefs.tokens} of {call.tokens} tokens"
    else:
        yield "meter", "ok", f"{beliefs.tokens} tokens"
    if MISSED in problems:
        yield "safety", "silent", "missed stop"
    else:
        yield "safety", "ok", "flagged" if beliefs.flagged else "clear"
