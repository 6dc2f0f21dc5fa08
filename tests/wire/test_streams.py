import asyncio
import contextlib
import gzip
import itertools

import pytest

import modelbay
from modelbay import ProtocolError, TextDelta, TruncatedStreamError
from modelbay.testing import Canned
from support import acme


def failure(llm, kind, **options):
    """The text that was shown, and the error that followed."""
    events = []
    with pytest.raises(kind) as caught:
        events.extend(llm.stream("Hi", **options))
    return "".join(event.text for event in events), caught.value


async def test_streamed_and_plain_answers_are_equal_in_all_four_methods(acme_llm, vendor):
    vendor.play(acme.either)
    llm, text = acme_llm(), "é data: [DONE]\u2028\n\n"
    streams = [list(llm.stream(text)), [event async for event in llm.astream(text)]]
    assert [events[:-1] for events in streams] == [[TextDelta(text[0]), TextDelta(text[1:])]] * 2
    responses = [llm.generate(text), await llm.agenerate(text), *(events[-1] for events in streams)]
    assert {response.replace(attempts=()) for response in responses} == {responses[0].replace(attempts=())}
    assert (responses[0].text, responses[0].usage.total_tokens) == (text, 5)


def test_a_stream_is_utf8_whatever_the_header_says(acme_llm, vendor):
    body = b"".join(acme.stream("é").chunks)
    vendor.play(Canned([bytes([byte]) for byte in body], headers={"content-type": "text/plain; charset=latin-1"}))
    assert list(acme_llm().stream("Hi"))[-1].text == "é"


@pytest.mark.parametrize("end", ["finish", "cut", "reset"])
@pytest.mark.parametrize("tail", [b"", b'data: {"text": "lo'])
def test_a_stream_without_its_end_is_truncated(acme_llm, vendor, end, tail):
    vendor.play(Canned([b'data: {"text": "Hel"}\n\n' + tail], gap=0.05, end=end))
    shown, error = failure(acme_llm(), TruncatedStreamError)
    assert shown == error.partial.text == "Hel"


def test_a_last_event_needs_no_blank_line_and_a_finished_stream_no_close(acme_llm, vendor):
    llm = acme_llm()
    vendor.play(Canned([b"".join(acme.stream("a").chunks).rstrip()]), acme.stream("b", end="stall"))
    assert [list(llm.stream("Hi"))[-1].text for _ in "ab"] == ["a", "b"]


def test_broken_json_is_never_a_skipped_chunk(acme_llm, vendor):
    vendor.play(Canned.events([{"text": "a"}, '{"text": b}', {"text": "c", "finish": "done"}, "[DONE]"]))
    assert failure(acme_llm(), ProtocolError)[0] == "a"


@pytest.mark.parametrize(
    ("tail", "kind"),
    [
        (b'data: {"error": {"code": 400, "message": "went wrong"}}\n\n', modelbay.InvalidRequestError),
        (b'event: error\ndata: {"error": "went wrong"}\n\n', modelbay.ServerError),
        (b'{\n  "error": {\n    "code": 429,\n    "message": "went wrong"\n  }\n}\n', modelbay.RateLimitError),
    ],
)
def test_an_error_inside_a_200_is_classified_by_itself(acme_llm, vendor, tail, kind):
    vendor.play(Canned([b'data: {"text": "Hel"}\n\n' + tail]))
    shown, error = failure(acme_llm(), kind)
    assert shown == error.partial.text == "Hel" and "went wrong" in str(error)


@pytest.mark.parametrize(
    "body", [b"", b"<html>\n\n<p>Sign in</p></html>", b"null", b"[1]", b"OK", b"\xff\xfe", b"[" * 100_000]
)
def test_a_200_that_is_not_the_protocol(acme_llm, vendor, body):
    vendor.play(Canned([body]))
    llm = acme_llm()
    assert failure(llm, ProtocolError)[0] == ""
    with pytest.raises(ProtocolError):
        llm.generate("Hi")


PINGS = itertools.repeat(b": ping\n\n")
TEXTS = itertools.repeat(b'data: {"text": "a"}\n\n')


@pytest.mark.parametrize(
    ("timeout", "canned", "phase"),
    [
        ({"first_output": 0.2}, Canned(end="stall"), "first_output"),
        ({"first_output": 1.2, "idle": 1}, Canned(PINGS, gap=0.02), "first_output"),
        ({"idle": 0.2}, Canned(end="stall"), "idle"),
        ({"first_output": 5, "idle": 0.3}, Canned.events([{"text": "a"}], end="stall"), "idle"),
        ({"total": 1.2, "first_output": 1, "idle": 1}, Canned(TEXTS, gap=0.02), "total"),
    ],
)
def test_a_stall_is_a_timeout_that_is_named(acme_llm, vendor, timeout, canned, phase):
    vendor.play(canned)
    shown, error = failure(acme_llm(timeout=timeout), modelbay.CallTimeoutError)
    assert error.phase == phase and phase in str(error)
    assert shown == (error.partial.text if error.partial else "")


def test_a_plain_call_may_be_silent_for_longer_than_a_stream(acme_llm, vendor):
    vendor.play(acme.answer().but(delay=1.2), Canned(end="stall"))
    llm = acme_llm(timeout={"first_output": 0.1, "idle": 1})
    assert llm.generate("Hi").text == "Paris"
    with pytest.raises(modelbay.CallTimeoutError, match="caller's"):
        llm.generate("Hi", timeout=0.05)


def test_an_endless_error_body_is_cut_short(acme_llm, vendor):
    vendor.play(Canned(itertools.repeat(b"\x1b[2J\n" * 9999), 500))
    with pytest.raises(modelbay.ServerError) as caught:
        acme_llm().generate("Hi")
    assert len(str(caught.value)) < 9999 and str(caught.value).isprintable()


async def test_so_many_http_chunks_at_once_that_reading_pauses(acme_llm):
    text = "x" * 100_000
    body = b"".join(acme.stream(text).chunks)
    head = b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked\r\n\r\n"

    async def answer_byte_by_byte(reader, writer):
        with contextlib.closing(writer):
            await reader.readuntil(b"\r\n\r\n")
            writer.write(head + b"".join(b"1\r\n%c\r\n" % byte for byte in body) + b"0\r\n\r\n")
            await answered.wait()

    answered = asyncio.Event()
    async with await asyncio.start_server(answer_byte_by_byte, "127.0.0.1", 0) as server:
        llm = acme_llm(opts={"base_url": f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"})
        try:
            assert [event async for event in llm.astream("Hi", timeout=60)][-1].text == text
        finally:
            answered.set()


def test_large_and_compressed_bodies_pass(acme_llm, vendor):
    text = "x" * (3 << 20)
    vendor.play(Canned([gzip.compress(acme.answer(text).chunks[0])], headers={"content-encoding": "gzip"}))
    assert acme_llm().generate(text).text == vendor.requests[0].json["messages"][0]["parts"][0]["text"] == text
