"""JSON lines, numbers, shapes without streams, size limits, websockets and the base for blocking SDKs."""

import asyncio
import json
import random
import threading
import traceback

import pytest

from modelbay import CallError, CallTimeoutError, DriftError, FinishReason, ProtocolError, ServerError
from modelbay.testing import Canned
from modelbay.wire import BlockingLlm, JsonLines, ResponseShape, optional, required
from support import acme


def test_json_lines_are_the_same_however_they_are_split():
    rng = random.Random(1)
    for _ in range(200):
        lines = [json.dumps({"a": "é\u2028" * rng.randint(0, 3)}, ensure_ascii=False).encode() for _ in range(3)]
        body = rng.choice([b"\n", b"\r\n", b"\n\n"]).join(lines) + rng.choice([b"", b"\n"])
        first, second = sorted(rng.choices(range(len(body)), k=2))
        framing = JsonLines()
        events = [event for part in (body[:first], body[first:second], body[second:]) for event in framing.feed(part)]
        assert events + framing.close() == [("", line) for line in lines]


def test_a_number_may_be_written_either_way():
    assert repr((required({"n": 1}, "n", float), optional({"n": 2.0}, "n", int))) == "(1.0, 2)"
    for value, kind in [(1.5, int), (True, float), ("1", float), (10**400, float), (1e300, int)]:
        with pytest.raises(DriftError, match="number"):
            required({"n": value}, "n", kind)


class WholeOnly(ResponseShape):
    name, version = "acme", "v0"

    def read(self, document):
        acme.AcmeV1.read(self, document)


@pytest.mark.parametrize("shapes", [(WholeOnly, acme.AcmeV1), (acme.AcmeV1, WholeOnly)])
def test_a_shape_without_feed_is_left_out_of_streams(acme_llm, vendor, monkeypatch, shapes):
    monkeypatch.setattr(acme.AcmeLlm, "shapes", shapes)
    llm = acme_llm()
    vendor.play(acme.stream("Pa", "ris"), acme.answer("Paris"), Canned.events([{"text": 1}]))
    assert [event.text for event in llm.stream("Hi")] == ["Pa", "ris", "Paris"]
    assert [event.text for event in llm.stream("Hi")] == ["Paris", "Paris"]
    with pytest.raises(DriftError, match="text is not text"):
        list(llm.stream("Hi"))


def test_a_null_event_is_skipped(acme_llm, vendor):
    vendor.play(Canned([b"data: null\n\n", *acme.stream("Hi").chunks]))
    assert list(acme_llm().stream("Hi"))[-1].text == "Hi"


def test_json_that_would_fill_the_memory_is_refused(acme_llm, vendor, ask):
    body = b'{"x":[' + b"[]," * 1_500_000 + b"[]]}"
    vendor.play(lambda request: Canned([b"data: " + body + b"\n\n" if request.json["stream"] else body]))
    with pytest.raises(ProtocolError, match="JSON values"):
        ask(acme_llm())


@pytest.mark.parametrize("ending", ["close", "junk"])
async def test_a_websocket_answers_pings_unread_and_keeps_the_key_out_of_its_errors(acme_llm, vendor, ending):
    answered = threading.Event()

    async def serve(socket):
        socket._autoping = False
        await socket.send_json({"n": 1})
        await socket.ping()
        await socket.receive()
        answered.set()
        await (socket.send_str(acme.KEY) if ending == "junk" else socket.close(code=1008, message=acme.KEY.encode()))

    vendor.websocket = serve
    llm = acme_llm().primary
    async with llm.websocket(vendor.url) as socket:
        assert await asyncio.to_thread(answered.wait, 10)
        assert await socket.receive() == {"n": 1}
        with pytest.raises(CallError) as caught:
            await socket.receive()
    await llm.runtime.aclose()
    frames = [frame.f_locals for frame, _ in traceback.walk_tb(caught.tb.tb_next)]
    assert acme.KEY not in f"{caught.value!r} {frames}" and caught.value.__context__ is None


class Sdk(BlockingLlm):
    def __init__(self, *steps):
        super().__init__("sdk")
        self.steps = steps
        self.closed = threading.Event()

    def answer(self, request, reply):
        try:
            for step in self.steps:
                reply.text(step if isinstance(step, str) else step() or "")
                yield
            reply.finish("end", FinishReason.STOP)
        finally:
            self.closed.set()


def test_a_blocking_sdk_streams_and_fails_with_what_it_had():
    def fail():
        raise ServerError("down")

    assert [event.text for event in Sdk("a", "b").stream("Hi")] == ["a", "b", "ab"]
    with pytest.raises(ServerError) as caught:
        Sdk("a", fail).generate("Hi")
    assert caught.value.partial.text == "a"


def test_a_blocked_sdk_times_out_and_is_stopped_at_its_next_piece():
    release, went_on = threading.Event(), threading.Event()
    llm = Sdk(lambda: release.wait(10) and "late", went_on.set)
    with pytest.raises(CallTimeoutError):
        llm.generate("Hi", timeout=0.05)
    release.set()
    assert llm.closed.wait(10) and not went_on.is_set()
