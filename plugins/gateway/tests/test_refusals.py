"""Bad, large and slow input, to a gateway under a memory cap, and what a client may learn of the upstream."""

import itertools
import json
import random
import select
import socket

import pytest

from modelbay.testing import Canned
from support.gateway import KEY, wait_until
from support.routes import ROLE, STALL, breaks_after, chunk, fails, says

CHAT, RESPONSES, EMBEDDINGS = "/v1/chat/completions", "/v1/responses", "/v1/embeddings"
HI = {"model": "chat", "messages": [{"role": "user", "content": "Hi"}]}


def image(url):
    return {"messages": [{"role": "user", "content": [{"type": "image_url", "image_url": {"url": url}}]}]}


def nested(depth):
    return {"items": nested(depth - 1)} if depth else {}


def shaped(schema):
    return {"response_format": {"type": "json_schema", "json_schema": {"name": "n", "schema": schema}}}


def connected(gateway, head, body=b""):
    client = socket.create_connection(("127.0.0.1", gateway.port), timeout=60)
    client.sendall(f"POST {CHAT} HTTP/1.1\r\nhost: x\r\nauthorization: Bearer {KEY}\r\n{head}\r\n\r\n".encode() + body)
    return client


def asking(gateway, document):
    body = json.dumps(document).encode()
    return connected(gateway, f"content-length: {len(body)}", body)


@pytest.mark.parametrize("path", [CHAT, "/v1/models", "/v1/other"])
@pytest.mark.parametrize("key", ["", "wrong", KEY[:-1]])
def test_everything_but_health_wants_a_key(gateway, path, key):
    assert gateway.send(path, HI if path == CHAT else None, key)[0] == 401
    assert gateway.send("/healthz", key=key)[0] == gateway.send("/readyz", key=key)[0] == 200


@pytest.mark.parametrize(
    ("path", "fields", "named"),
    [
        *((CHAT, {name: "x"}, name) for name in ("api_base", "api_key", "extra", "extra_body", "logit_bias", "seed")),
        (CHAT, {"n": 2}, "`n`"),
        (CHAT, {"store": True}, "store"),
        (CHAT, {"modalities": ["audio"]}, "modalities"),
        (CHAT, {"tools": [{"type": "custom"}]}, "tools[0].type"),
        (CHAT, {"messages": [{"role": "user", "content": "Hi", "odd": 1}]}, "odd"),
        (CHAT, {"messages": [{"role": "assistant", "content": "Hi", "modelbay": {"version": 1}}]}, "modelbay"),
        (CHAT, {"model": "plain", "temperature": 0}, "temperature"),
        (CHAT, {"top_k": 5}, "top_k"),
        (CHAT, {"metadata": {"a b": "c"}}, "tag"),
        (CHAT, shaped(nested(200)), "100 levels"),
        (CHAT, shaped({"anyOf": [{}] * 10_000}), "10,000 values"),
        (CHAT, {"tools": [{"type": "function", "function": {"parameters": {"enum": [0] * 50_000}}}]}, "50,000 values"),
        (CHAT, shaped({"type": "thing"}), "no valid JSON Schema"),
        (CHAT, shaped({"patternProperties": {"^(a+)+$": {}}}), "patternProperties"),
        (CHAT, shaped({"$ref": "#/default", "default": {"pattern": "(?=a)"}}), "lookarounds"),
        *((CHAT, shaped({"pattern": p}), "slow to check") for p in (r"(a+)+\1", "(?x)a", "[[a](]", r"(a+)+\w{999}")),
        *((CHAT, shaped({"pattern": p}), "3,000 steps") for p in ("(.?){5000}", "((a{20})[(]){200}", "a{99}?{99}")),
        (RESPONSES, {"text": {"format": {"type": "json_schema", "schema": {"pattern": "(?!a)"}}}}, "text.format"),
        *(
            (CHAT, image(url), "`url`")
            for url in (
                "file:///a.png",
                "http://a.example/a",
                "https://127.1/a",
                "https://[::1]/a",
                "https://db.internal/a",
            )
        ),
        (RESPONSES, {"previous_response_id": "resp_1"}, "previous_response_id"),
        (RESPONSES, {"input": [{"type": "item_reference", "id": "1"}]}, "input[0].type"),
        (RESPONSES, {"tools": [{"type": "mcp", "server_url": "x"}]}, "tools[0].type"),
        (RESPONSES, {"text": {"verbosity": "low"}}, "text.verbosity"),
        (EMBEDDINGS, {"input": [[1, 2]]}, "token ids"),
    ],
)
def test_a_field_that_cannot_be_honoured_is_a_400_that_names_it(gateway, vendor, path, fields, named):
    status, text = gateway.send(path, (HI if path == CHAT else {"model": "chat", "input": "Hi"}) | fields)
    assert (status, vendor.requests) == (400, [])
    assert named in json.loads(text)["error"]["message"]


@pytest.mark.parametrize(("reply", "status"), [("ab-12", 200), ("a" * 80 + "!", 502)])
def test_a_reply_is_checked_against_an_ordinary_pattern(gateway, vendor, reply, status):
    vendor.play(says(json.dumps({"a": {"b": reply}})))
    properties = {"a": {"$ref": "#"}, "b": {"pattern": r"^(\w+-?)*\d{1,64}$"}}
    schema = {"$schema": "http://json-schema.org/draft-07/schema#", "type": "object", "properties": properties}
    assert gateway.send(CHAT, HI | shaped(schema))[0] == status


def test_a_check_that_would_never_end_is_stopped_and_others_are_served_meanwhile(gateway, vendor):
    vendor.play(says(json.dumps({"a": "x" * 20_000})))
    unions = {str(level): {"anyOf": [{"$ref": f"#/$defs/{level + 1}"}] * 2} for level in range(40)}
    schema = {"allOf": [{"$ref": "#/$defs/0"}], "$defs": unions | {"40": False}}
    with asking(gateway, HI | shaped(schema)) as slow:
        wait_until(lambda: vendor.requests)
        served = 0
        while not select.select([slow], [], [], 0.01)[0]:
            served += gateway.send("/v1/models", key="narrow")[0] == 200
        refusal = slow.recv(1000)
    assert refusal.startswith(b"HTTP/1.1 400")
    assert b"takes too long" in refusal
    assert served >= 3
    assert len(vendor.requests) == 1


@pytest.mark.parametrize("streamed", [False, True])
@pytest.mark.parametrize(("sent", "told"), [(400, 400), (401, 502), (404, 502), (429, 429), (500, 502), (0, 502)])
def test_a_client_sees_no_upstream_secret_or_address(gateway, vendor, sent, told, streamed):
    vendor.play(fails(sent, f"upstream-secret at {vendor.url}/x or 127.0.0.1") if sent else Canned(end="reset"))
    status, text = gateway.send(CHAT, HI | {"stream": streamed})
    assert status == told
    assert not any(hidden in text for hidden in ("upstream-secret", "127.0.0.1", vendor.url[-5:]))


@pytest.mark.parametrize("streamed", [False, True])
def test_a_client_that_leaves_cancels_its_call(gateway, vendor, streamed):
    vendor.play(breaks_after("Hel", end="stall") if streamed else STALL)
    with asking(gateway, HI | {"stream": streamed}):
        wait_until(lambda: vendor.requests)
    wait_until(lambda: vendor.hung_up)
    assert vendor.hung_up == vendor.requests


def test_a_failed_embedding_names_its_input_and_no_python_keyword(gateway, vendor):
    vendor.play(fails(400, "This model's maximum context length is 8 tokens"))
    status, text = gateway.send(EMBEDDINGS, {"model": "vectors", "input": ["long"]})
    assert status == 400
    assert json.loads(text)["error"]["message"].endswith("8 tokens. The first input that failed is 0")


def test_a_client_that_does_not_read_is_dropped(gateway, vendor):
    endless = Canned.events([ROLE, chunk("x" * 100_000)], gap=0.005)
    vendor.play(endless.but(chunks=itertools.cycle(endless.chunks)))
    with asking(gateway, HI | {"stream": True}):
        wait_until(lambda: vendor.hung_up)
    assert vendor.hung_up == vendor.requests


def test_a_slow_sender_is_refused(gateway):
    with connected(gateway, "content-length: 100", b"{") as client:
        assert client.recv(100).startswith(b"HTTP/1.1 408")


def test_a_large_body_is_refused_unread_or_as_soon_as_it_is_over(gateway):
    with connected(gateway, f"content-length: {1 << 40}") as client:
        assert client.recv(100).startswith(b"HTTP/1.1 413")
    with connected(gateway, "transfer-encoding: chunked", (b"100000\r\n" + bytes(1 << 20) + b"\r\n") * 9) as client:
        assert client.recv(100).startswith(b"HTTP/1.1 413")


@pytest.mark.parametrize(
    ("body", "status"),
    [
        (b'{"a": [' + b"{}," * 2_500_000, 413),
        (b'{"a":' + b"[" * 500_000, 400),
        (b"\xff", 400),
        (b"[]", 400),
        (b"", 400),
    ],
    ids=["values", "nesting", "bytes", "list", "empty"],
)
def test_hostile_json_is_refused_and_the_gateway_goes_on(gateway, vendor, body, status):
    vendor.play(says())
    assert [gateway.send(CHAT, body)[0], gateway.send(CHAT, HI)[0]] == [status, 200]


TOOL = {"name": "f", "description": "d", "parameters": {"type": "object", "properties": {"a": {"type": "string"}}}}
CALL = {"name": "f", "arguments": "{}"}
FULL = {
    CHAT: {
        "messages": [
            *image("data:image/png;base64,iVBORw0KGgo=")["messages"],
            {"role": "assistant", "content": None, "tool_calls": [{"id": "c__mb1_AAAA", "function": CALL}]},
            {"role": "tool", "tool_call_id": "c", "content": "ok"},
        ],
        "tools": [{"type": "function", "function": TOOL}],
        "tool_choice": {"type": "function", "function": {"name": "f"}},
        "response_format": {"type": "json_schema", "json_schema": {"name": "n", "schema": TOOL["parameters"]}},
        "stop": ["x"],
        "max_tokens": 5,
        "metadata": {"a": "b"},
    },
    RESPONSES: {
        "input": [
            {"role": "user", "content": [{"type": "input_text", "text": "Hi"}]},
            {"type": "function_call", "call_id": "c", **CALL},
            {"type": "function_call_output", "call_id": "c", "output": "ok"},
        ],
        "tools": [{"type": "function", **TOOL}],
        "tool_choice": {"type": "function", "name": "f"},
        "text": {"format": {"type": "json_schema", "name": "n", "schema": TOOL["parameters"]}},
        "reasoning": {"effort": "low"},
    },
    EMBEDDINGS: {"input": ["a", "b"], "dimensions": 2},
}
ODD = [
    None,
    True,
    -1,
    1.5,
    10**30,
    "",
    "x",
    "\0\n",
    "assistant",
    "data:",
    "#/x",
    [],
    [[]],
    ["x"],
    [{}],
    {},
    {"type": []},
]


def damaged(node, dice):
    if not (node and isinstance(node, dict | list)) or dice.random() < 0.15:
        return dice.choice(ODD)
    copy, key = node.copy(), dice.choice(list(node) if isinstance(node, dict) else range(len(node)))
    if dice.random() < 0.15:
        del copy[key]
    else:
        copy[key] = damaged(node[key], dice)
    return copy


@pytest.mark.parametrize("path", FULL)
def test_no_damaged_request_is_a_bug(gateway, vendor, path):
    vendor.play(says("{}"))
    dice, whole = random.Random(path), {"model": "chat", "stream": False, **FULL[path]}
    whole.pop("stream" if path == EMBEDDINGS else "", None)
    assert gateway.send(path, whole)[0] == (502 if path == EMBEDDINGS else 200)
    for _ in range(500):
        request = damaged(whole, dice)
        status, text = gateway.send(path, json.dumps(request).encode())
        assert status in (200, 400, 404, 502), (request, text)
