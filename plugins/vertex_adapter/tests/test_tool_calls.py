import json
import random

import pytest

from modelbay import (
    DriftError,
    FinishReason,
    InvalidRequestError,
    InvalidToolCallError,
    Media,
    Message,
    Tool,
    ToolCall,
    ToolCallDelta,
    ToolResult,
    dump_messages,
    load_messages,
)
from modelbay.testing import Canned
from support.google_wire import answer, call, chunk, saying

SIGNATURE = "ab+/cd+/"
HELLO = Message.user("Hello")


def test_a_loop_of_parallel_calls_survives_a_save(model, vendor, sent, ask):
    llm = model("gemini-3-flash")
    parts = [{"text": "Hm", "thought": True}, call("a", {"x": 1}, SIGNATURE, id="id-1"), call("b"), call("a", {"x": 2})]
    vendor.play(saying(answer(*parts)), saying(answer("Done")))
    response = ask(llm)
    first, second, third = response.tool_calls
    assert first.id == "id-1" and second.arguments == {} and second.id != third.id
    results = [
        Message.tool_result(third, {"$ref": "#/x"}),
        Message.tool_result(first, "fine"),
        Message.tool_result(second, "broke", is_error=True),
    ]
    ask(llm, load_messages(dump_messages([HELLO, response.message, *results])))
    _, turn, answers = sent()["contents"]
    assert turn == {"role": "model", "parts": [*parts[:2], call("b", {}), parts[3]]}
    assert answers["role"] == "user"
    assert [part["functionResponse"] for part in answers["parts"]] == [
        {"id": "id-1", "name": "a", "response": {"output": "fine"}},
        {"name": "b", "response": {"error": "broke"}},
        {"name": "a", "response": {"output": '{"$ref":"#/x"}'}},
    ]


def signed(text, signature=SIGNATURE):
    return {"text": text, "thoughtSignature": signature}


CODE = {"executableCode": {"language": "PYTHON", "code": "1"}, "thoughtSignature": SIGNATURE}


@pytest.mark.parametrize(
    ("streamed", "whole"),
    [
        (["He", "l", "lo", signed("")], [signed("Hello")]),
        ([signed("He"), "l", "lo"], [signed("Hello")]),
        (["He", "llo", {"thoughtSignature": SIGNATURE}], [signed("Hello")]),
        ([signed("a"), "b", signed("c", "b3RoZXI=")], [signed("ab"), signed("c", "b3RoZXI=")]),
        ([call("f", {}), {"thoughtSignature": SIGNATURE}], [call("f", {}, SIGNATURE)]),
        ([call("f", {}), signed("")], [call("f", {}), signed("")]),
        ([{"thoughtSignature": SIGNATURE}, "a"], [{"text": "a"}]),
        (["a", CODE, "b", "c"], [{"text": "a"}, CODE, {"text": "bc"}]),
    ],
)
def test_signatures_go_back_on_their_parts_however_they_came(model, vendor, sent, streamed, whole):
    llm = model("gemini-2.5-flash-lite")
    vendor.play(Canned.events([*map(chunk, streamed), answer()]), saying(answer(*whole)))
    for response in (list(llm.stream("Hello"))[-1], llm.generate("Hello")):
        results = [Message.tool_result(tool_call, "ok") for tool_call in response.tool_calls]
        llm.generate([HELLO, response.message, *results, HELLO])
        assert sent()["contents"][1]["parts"] == whole


@pytest.mark.parametrize(
    ("target", "kind", "inside"),
    [("gemini-3-flash", "image/png", True), ("gemini-3-flash", "video/mp4", False), ("gemini-2.5", "image/png", False)],
)
def test_media_in_a_result(model, sent, target, kind, inside):
    asked = ToolCall("1", "shot", {})
    result = ToolResult.of(asked, "taken", media=[Media(kind, b"png")])
    model(target).generate([HELLO, Message.assistant(asked), Message.tool(result)])
    (response,), *later = [turn["parts"] for turn in sent()["contents"][2:]]
    media = [{"inlineData": {"mimeType": kind, "data": "cG5n"}}]
    assert (response["functionResponse"].get("parts"), later) == ((media, []) if inside else (None, [media]))


@pytest.mark.parametrize(("ids", "why"), [("a", "has no result"), ("abc", "answers no open call")])
def test_a_missing_or_orphan_result_fails_locally(model, vendor, ids, why):
    turn = Message.assistant(ToolCall("a", "f", {}), ToolCall("b", "f", {}))
    with pytest.raises(InvalidRequestError, match=why):
        model().generate([HELLO, turn, Message.tool(*(ToolResult(call_id, "ok") for call_id in ids))])
    assert not vendor.requests


def in_pieces(*pieces, closed=True, finish="STOP"):
    middle = [chunk({"functionCall": {"partialArgs": [piece], "willContinue": True}}) for piece in pieces]
    ending = answer(*[{"functionCall": {}}] * closed, finish=finish)
    return Canned.events([chunk(call("f", None, SIGNATURE, willContinue=True)), *middle, ending])


def pieces_of(value, path="$"):
    if isinstance(value, dict | list):
        steps = [f".{key}" if key.isalpha() else f"['{key}']" for key in value] if isinstance(value, dict) else None
        for index, child in enumerate(value.values() if steps else value):
            yield from pieces_of(child, path + (steps[index] if steps else f"[{index}]"))
    elif isinstance(value, str):
        yield from ({"jsonPath": path, "stringValue": char, "willContinue": True} for char in value)
        yield {"jsonPath": path, "stringValue": ""}
    else:
        key = "nullValue" if value is None else "boolValue" if isinstance(value, bool) else "numberValue"
        yield {"jsonPath": path, key: value}


def random_value(rng, depth, kind=None):
    kind = kind or rng.choice(["leaf", "leaf", "list", "object"] if depth else ["leaf"])
    if kind == "leaf":
        return rng.choice([None, False, 0, -2.5, "", 'é"\\\n'])
    children = [random_value(rng, depth - 1) for _ in range(rng.randint(1, 3))]
    return children if kind == "list" else dict(zip(rng.sample(["a", "b", "c.d", "é 1"], 3), children, strict=False))


def test_streamed_arguments_add_up_to_the_value(model, vendor, sent):
    llm, rng = model("gemini-3-flash", "vertex", {"stream_tool_arguments": True}), random.Random(1)
    for arguments in [{}, *(random_value(rng, 3, "object") for _ in range(30))]:
        vendor.play(in_pieces(*pieces_of(arguments)))
        *deltas, response = llm.stream("Hello", tools=[Tool("f")])
        assert all(isinstance(delta, ToolCallDelta) for delta in deltas)
        assert json.loads("".join(delta.arguments for delta in deltas)) == response.tool_calls[0].arguments == arguments
    assert sent()["toolConfig"] == {"functionCallingConfig": {"streamFunctionCallArguments": True}}


def test_arguments_that_break_off_are_never_repaired(model, vendor):
    llm, piece = model(), {"jsonPath": "$.path", "stringValue": "/tm", "willContinue": True}
    vendor.play(in_pieces(piece, closed=False), in_pieces(piece, closed=False, finish="MAX_TOKENS"))
    with pytest.raises(InvalidToolCallError):
        list(llm.stream("Hello"))
    response = list(llm.stream("Hello"))[-1]
    assert (response.finish_reason, response.tool_calls) == (FinishReason.MAX_TOKENS, ())


@pytest.mark.parametrize("paths", ["$.a $.a", "$.a.x $.b $.a.y", "$.a[1]", "$.a $.a.b", "$.a[0] $.a.b", "$..a", "$"])
def test_pieces_that_make_no_document_are_drift(model, vendor, paths):
    llm = model()
    vendor.play(in_pieces(*({"jsonPath": path, "numberValue": 1} for path in paths.split())))
    with pytest.raises(DriftError, match="jsonPath"):
        list(llm.stream("Hello"))
