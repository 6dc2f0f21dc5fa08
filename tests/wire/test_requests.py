import email.utils
import socket
import time

import pytest

import modelbay
from modelbay import Message, Reasoning, Text, ToolCall, ToolResult, VendorState
from modelbay.testing import Canned, LoopbackVendor
from support import acme


def sent(vendor):
    return [Message.from_json(modelbay.wire.encode(message)) for message in vendor.requests[-1].json["messages"]]


@pytest.mark.parametrize(
    ("status", "kind"),
    [
        (400, modelbay.InvalidRequestError),
        (401, modelbay.AuthenticationError),
        (402, modelbay.QuotaError),
        (404, modelbay.ModelNotFoundError),
        (408, modelbay.CallTimeoutError),
        (429, modelbay.RateLimitError),
        (520, modelbay.ServerError),
    ],
)
@pytest.mark.parametrize(
    "body", [{"error": {"message": "why"}}, {"error": "why"}, [{"error": {"message": "why"}}], {"detail": "why"}, "why"]
)
def test_a_status_picks_the_class_and_the_message_is_kept(acme_llm, vendor, status, kind, body):
    vendor.play(Canned.json(body, status))
    with pytest.raises(kind, match=rf"fast \(acme-1\): HTTP {status}: .?why") as caught:
        acme_llm().generate("Hi")
    assert caught.value.status == status


@pytest.mark.parametrize(
    ("headers", "seconds"),
    [
        ({"retry-after": "2.5"}, 2.5),
        ({"retry-after": "9", "retry-after-ms": "1500"}, 1.5),
        ({"retry-after": "date"}, pytest.approx(1000, abs=60)),
        *(({"retry-after": text}, None) for text in ("-1", "soon", "nan", "inf", "Wed, 21 Oct 2015 07:28:00 GMT")),
    ],
)
def test_delay_hints(acme_llm, vendor, headers, seconds):
    date = email.utils.formatdate(time.time() + 1000, usegmt=True)
    vendor.play(Canned.json({}, 429, {name: value.replace("date", date) for name, value in headers.items()}))
    with pytest.raises(modelbay.RateLimitError) as caught:
        acme_llm().generate("Hi")
    assert caught.value.retry_after == seconds


async def test_redirects_are_not_followed(acme_llm, vendor):
    with LoopbackVendor(acme.answer()) as elsewhere:
        vendor.play(Canned(status=307, headers={"location": elsewhere.url}))
        llm = acme_llm()
        with pytest.raises(modelbay.ProtocolError, match="redirect"):
            await llm.agenerate("Hi")
        with pytest.raises(modelbay.ProtocolError, match="redirect"):
            async with llm.primary.websocket(vendor.url):
                pass
        assert elsewhere.requests == []


def test_a_fallback_gets_none_of_the_first_models_headers_cookies_or_extra(boot_acme, vendor):
    vendor.play(Canned.json({}, 503, {"set-cookie": "a=b"}), acme.answer())
    first = acme.entry(vendor, {"headers": {"x-team": "blue"}}, settings={"extra": {"acme": {"deep": {"a": 1}}}})
    second = acme.entry(vendor, {"api_key": None}, name="second")
    registry = boot_acme([first, second, {"name": "both", "fallback": ["fast", "second"]}])
    registry.get("both").generate("Hi", extra={"fast": {"deep": {"b": 2}}, "rival": {"c": 3}})
    one, two = vendor.requests
    assert one.json["deep"] == {"a": 1, "b": 2} and "c" not in one.json
    assert set(two.json) == {"model", "stream", "messages"}
    assert not {"x-team", "x-acme-key", "cookie"} & set(two.headers)


@pytest.mark.parametrize(
    ("options", "kind"),
    [
        ({"extra": {"acme": {"model": "unlisted"}}}, modelbay.InvalidRequestError),
        ({"extra": {"acme": {"odd": object()}}}, modelbay.InvalidRequestError),
        ({"seed": 1}, modelbay.CapabilityError),
        ({"tools": [modelbay.Tool("look")]}, modelbay.CapabilityError),
    ],
)
def test_what_cannot_be_served_fails_before_any_request(acme_llm, vendor, options, kind):
    with pytest.raises(kind):
        acme_llm(capabilities={"tools": False}).generate("Hi", **options)
    assert vendor.requests == []


def test_ids_are_made_valid_unique_and_stable_and_results_are_paired(acme_llm, vendor):
    vendor.play(acme.answer())
    llm = acme_llm()
    calls = [ToolCall(name, f"tool{n}", {}) for n, name in enumerate(["fn.lookup:0", "x" * 41, "x" * 42, "good"])]
    turn = [Message.assistant(*calls), *(Message.tool(ToolResult(call.id, call.name)) for call in reversed(calls))]
    llm.generate([Message.user("Hi"), *turn])
    earlier = sent(vendor)
    llm.generate([Message.user("Hi"), *turn, *turn])
    messages = sent(vendor)
    assert messages[:3] == earlier
    ids = [call.id for message in messages for call in message.tool_calls]
    results = [part for message in messages if message.role == "tool" for part in message.parts]
    assert len(set(ids)) == 8 and ids[3] == "good" and all(name.isalnum() for name in ids)
    assert [(r.call_id, r.name, r.content) for r in results] == [
        (i, f"tool{n % 4}", f"tool{n % 4}") for n, i in enumerate(ids)
    ]


@pytest.mark.parametrize(
    ("tail", "words"),
    [
        ([], "has no result"),
        ([Message.user("And?")], "has no result"),
        ([Message.tool(*[ToolResult("a", "")] * 2)], "no open call"),
    ],
)
def test_a_missing_or_orphan_result_is_a_local_error(acme_llm, tail, words):
    with pytest.raises(modelbay.InvalidRequestError, match=words):
        acme_llm().generate([Message.user("Hi"), Message.assistant(ToolCall("a", "look", {})), *tail])


def test_foreign_state_is_left_out_and_reported_and_own_state_is_kept(acme_llm, vendor):
    vendor.play(acme.answer())
    llm = acme_llm()
    foreign, own = VendorState("rival@host", {"s": "1"}), VendorState(llm.primary.origin, {"s": "2"})
    history = [Message.user("Hi"), Message.assistant(Reasoning("hm", foreign), Text("a", foreign), Reasoning("", own))]
    response = llm.generate(history)
    assert sent(vendor)[1].parts == (Text("a"), Reasoning("", own))
    assert "rival@host" in response.attempts[0].notes[0]
    assert len(history[1].parts) == 3


def test_a_proxy_in_the_environment_is_used_except_for_loopback(acme_llm, vendor, monkeypatch):
    vendor.play(acme.answer())
    with LoopbackVendor(acme.answer("proxied")) as proxy:
        monkeypatch.setenv("http_proxy", proxy.url)
        monkeypatch.setenv("no_proxy", "127.0.0.3")
        assert acme_llm(opts={"base_url": "http://127.0.0.2:9"}).generate("Hi").text == "proxied"
        assert acme_llm().generate("Hi").text == "Paris"
        assert acme_llm(opts={"base_url": "http://127.0.0.3:9"}).primary.proxy is None


def test_a_broken_proxy_in_the_environment_is_named_without_its_password(acme_llm, monkeypatch):
    monkeypatch.setenv("http_proxy", "http://me:canary/x@127.0.0.1:9")
    monkeypatch.setenv("no_proxy", "127.0.0.3")
    with pytest.raises(modelbay.ConnectionFailedError, match="environment's proxy") as caught:
        acme_llm(opts={"base_url": "http://127.0.0.2:9"}).generate("Hi")
    assert "canary" not in str(caught.value)


def test_a_callers_extra_goes_over_the_catalogs_under_either_key(acme_llm, vendor):
    vendor.play(acme.answer())
    acme_llm(settings={"extra": {"fast": {"a": 1, "b": 1}}}).generate("Hi", extra={"acme": {"a": 2}})
    assert (vendor.requests[0].json["a"], vendor.requests[0].json["b"]) == (2, 1)


def test_a_models_image_passed_on_by_the_user_loses_its_foreign_signature(acme_llm, vendor):
    vendor.play(acme.answer())
    image = modelbay.Media("image/png", b"a", state=VendorState("rival@host", {"s": "1"}))
    acme_llm().generate([Message.user("Look", image)])
    assert sent(vendor) == [Message.user("Look", image.replace(state=None))]


def test_a_blocked_prompt_goes_nowhere_else_even_if_its_stream_is_cut(boot_acme, vendor):
    vendor.play(Canned.events([{"finish": "blocked"}]), acme.stream("a"))
    entries = [acme.entry(vendor, retries=2), acme.entry(vendor, name="b"), {"name": "c", "fallback": ["fast", "b"]}]
    with pytest.raises(modelbay.TruncatedStreamError):
        list(boot_acme(entries).get("c").stream("Hi"))
    assert len(vendor.requests) == 1


def test_a_wrong_port_or_path_is_named_as_the_likely_cause(acme_llm, vendor):
    vendor.play(Canned([b"File Not Found"], 404))
    with pytest.raises(modelbay.ModelNotFoundError, match="path of its `base_url`"):
        acme_llm().generate("Hi")
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        with pytest.raises(modelbay.ConnectionFailedError, match="refused; check that the server is running"):
            acme_llm(opts={"base_url": f"http://127.0.0.1:{unused.getsockname()[1]}"}).generate("Hi")
