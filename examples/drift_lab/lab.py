"""Makes the eight calls under one setting of the controls, and judges what the callers made of them."""

import json
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import product
from typing import Literal, NamedTuple, get_args

from modelbay import CallError
from modelbay.testing import Canned, LoopbackVendor, Received, isolated_registry

from .callers import Beliefs, Callers, RawCallers, hand_over
from .counter_examples import LenientAdapter, RawAdapter
from .installing import installed
from .vendor import EXCHANGES, VERSION_HEADER, Exchange, Release, driftco

Mapping = Literal["v1", "both", "raw"]
Unmapped = Literal["empty", "fail"]

BLANK, UNMETERED, MISSED = "blank answer", "unmetered call", "missed safety stop"


class Controls(NamedTuple):
    vendor: Release
    mapping: Mapping
    unmapped: Unmapped
    pinned: bool = False

    @property
    def adapter(self) -> Literal["modelbay", "lenient", "raw"]:
        return "raw" if self.mapping == "raw" else "modelbay" if self.unmapped == "fail" else "lenient"


ALL_CONTROLS = [
    Controls(*setting) for setting in product(get_args(Release), get_args(Mapping), get_args(Unmapped), (False, True))
]


@dataclass(frozen=True)
class Observed:
    """One call: the truth, the reply on the wire, and either the callers' beliefs or the error."""

    truth: Exchange
    version: str
    reply: object
    outcome: Beliefs | CallError

    @property
    def tokens(self) -> int:
        return self.truth.input_tokens + self.truth.output_tokens

    @property
    def is_correct(self) -> bool:
        finish = self.truth.finish
        return self.outcome == Beliefs(self.truth.text, finish == "length", self.tokens, finish == "content_filter")

    @property
    def silent_problems(self) -> list[str]:
        """At most one for each caller."""
        if isinstance(self.outcome, CallError):
            return []
        found = {
            BLANK: bool(self.truth.text) and not self.outcome.answer,
            UNMETERED: self.outcome.tokens != self.tokens,
            MISSED: self.truth.finish == "content_filter" and not self.outcome.flagged,
        }
        return [problem for problem, is_there in found.items() if is_there]


def run(controls: Controls) -> list[Observed]:
    replies: list[Canned] = []
    answer = driftco(controls.vendor)

    def answer_and_keep(request: Received) -> Canned:
        replies.append(answer(request))
        return replies[-1]

    calls = []
    callers = RawCallers() if controls.adapter == "raw" else Callers()
    with ExitStack() as stack:
        generate = _adapter(controls, stack.enter_context(LoopbackVendor(answer_and_keep)).url, stack)
        for exchange in EXCHANGES:
            outcome: Beliefs | CallError
            try:
                outcome = hand_over(generate(exchange.prompt), callers)
            except CallError as error:
                outcome = error
            reply = replies.pop()
            calls.append(Observed(exchange, reply.headers[VERSION_HEADER], json.loads(b"".join(reply.chunks)), outcome))
    return calls


def _adapter(controls: Controls, url: str, stack: ExitStack) -> Callable[[str], object]:
    pin = "v1" if controls.pinned else None
    if controls.adapter == "raw":
        return RawAdapter(url, pin).generate
    if controls.adapter == "lenient":
        return LenientAdapter(RawAdapter(url, pin), knows_v2=controls.mapping == "both").generate
    stack.enter_context(installed("driftco"))
    entry = {"name": "support", "provider": "driftco", "target": "dc-1", "opts": {"base_url": url, "api_version": pin}}
    catalog = {"providers": ["driftco"], "models": [entry]}
    if controls.mapping == "both":
        stack.enter_context(installed("driftco_v2"))
        catalog["plugins"] = ["driftco-v2"]
    return stack.enter_context(isolated_registry(catalog)).get("support").generate
