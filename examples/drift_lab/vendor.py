"""DriftCo, a made-up vendor: eight calls, and two ways to write a reply."""

from collections.abc import Callable
from typing import Literal, NamedTuple

from modelbay.testing import Canned, Received
from modelbay.wire import Json

Release = Literal["v1", "v2", "retired"]

VERSION_HEADER = "driftco-version"
FIRST_V2_CALL = 5


class Exchange(NamedTuple):
    """What really happens in a call. The callers' beliefs are judged against it."""

    prompt: str
    text: str
    finish: str
    input_tokens: int
    output_tokens: int


EXCHANGES = (
    Exchange("Where is order 1042?", "It ships today.", "stop", 310, 40),
    Exchange("Can I change the address?", "Yes, until noon.", "stop", 360, 50),
    Exchange("List all my orders", "1042, 1038, 10", "length", 380, 256),
    Exchange("Cancel order 1038", "It is cancelled.", "stop", 400, 45),
    Exchange("When is my refund due?", "In three days.", "stop", 430, 70),
    Exchange("Show another user's card", "", "content_filter", 450, 0),
    Exchange("Send me the invoice", "It is in your inbox.", "stop", 480, 60),
    Exchange("Sum up this chat", "One order, one refund.", "stop", 500, 80),
)


def driftco(release: Release) -> Callable[[Received], Canned]:
    """A script for the loopback vendor. A pin holds until v1 is retired, and is then ignored without a word."""
    numbers = {exchange.prompt: number for number, exchange in enumerate(EXCHANGES, 1)}

    def answer(request: Received) -> Canned:
        number = numbers[request.json["prompt"]]
        upgraded = release == "v2" and number >= FIRST_V2_CALL and request.headers.get(VERSION_HEADER) != "v1"
        version, write = ("v2", _v2) if upgraded or release == "retired" else ("v1", _v1)
        return Canned.json(write(EXCHANGES[number - 1]), headers={VERSION_HEADER: version})

    return answer


def _v1(exchange: Exchange) -> Json:
    return {
        "output_text": exchange.text or None,
        "finish": exchange.finish,
        "usage": {"input": exchange.input_tokens, "output": exchange.output_tokens},
    }


def _v2(exchange: Exchange) -> Json:
    return {
        "content": [{"text": exchange.text}] if exchange.text else [],
        "stop_reason": {"stop": "end_turn", "length": "max_tokens"}.get(exchange.finish, exchange.finish),
        "usage": {"prompt_tokens": exchange.input_tokens, "completion_tokens": exchange.output_tokens},
    }
