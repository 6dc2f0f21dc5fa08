"""Tool names, root schemas and text files, as any HTTP adapter's vendor gets them."""

import json

import pytest
from jsonschema import Draft202012Validator

from modelbay import CapabilityError, InvalidRequestError, Media, Message, Tool, ToolCall, ToolCallDelta, ToolResult
from modelbay.testing import Canned
from modelbay.wire import HttpLlm, SchemaPath, cached_declarations, cached_rewrite, map_subschemas
from support import acme

TEXT, NUMBER = {"type": "string"}, {"type": "integer"}


@pytest.fixture
def llm(acme_llm, monkeypatch):
    def body(self, request, streaming):
        return {"stream": streaming, "messages": request.messages, "tools": request.tools, "must": request.tool_choice}

    monkeypatch.setattr(acme.AcmeLlm, "body", body)
    return acme_llm()


@pytest.fixture
def sent(llm, vendor):
    def sent(prompt="Hi", **options):
        vendor.play(acme.answer())
        llm.generate(prompt, **options)
        return vendor.requests[-1].json

    return sent


def calls_the_forced_tool(request):
    call = {"id": "a", "name": request.json["must"], "arguments": "{}"}
    reply = {"call": call, "finish": "done", "usage": {"in": 1, "out": 1}}
    return Canned.events([reply, "[DONE]"]) if request.json["stream"] else Canned.json(reply)


@pytest.mark.parametrize("name", ["calendar.list", "3d/render", "天気", "x" * 128])
def test_any_name_goes_there_and_back(llm, vendor, sent, name):
    vendor.play(calls_the_forced_tool)
    options = {"tools": [Tool(name), Tool("calendar_list"), Tool("x" * 127)], "tool_choice": name}
    delta, streamed = llm.stream("Hi", **options)
    assert delta == ToolCallDelta(0, "a", name, "{}")
    assert streamed.tool_calls == llm.generate("Hi", **options).tool_calls == (ToolCall("a", name, {}),)
    names = [tool["name"] for tool in vendor.requests[-1].json["tools"]]
    assert len(set(names)) == 3 and all(map(HttpLlm.valid_tool_name.fullmatch, names))
    history = [Message.user("Hi"), streamed.message, Message.tool_result(streamed.tool_calls[0], "ok")]
    for tools in ([Tool(name)], []):
        assert [message["parts"][0]["name"] for message in sent(history, tools=tools)["messages"][1:]] == names[:1] * 2


def test_a_new_name_never_takes_another_tools(sent):
    taken = sent(tools=[Tool("a.b")])["tools"][0]["name"]
    first, second = sent(tools=[Tool("a.b"), Tool(taken)])["tools"]
    assert first["name"] != second["name"] == taken


def record(*required, **properties):
    return {"type": "object", "properties": properties} | ({"required": list(required)} if required else {})


@pytest.mark.parametrize(
    ("schema", "expected"),
    [
        ({}, record()),
        ({"type": ["object", "null"]}, record()),
        ({"properties": {"a": TEXT}}, record(a=TEXT)),
        ({"$ref": "#/$defs/A", "$defs": {"A": {"$ref": "#/$defs/B"}, "B": record("a", a=TEXT)}}, record("a", a=TEXT)),
        (record(a=TEXT, b=TEXT) | {"anyOf": [{"required": ["a"]}, {"required": ["b"]}]}, record(a=TEXT, b=TEXT)),
        ({"allOf": [record("a", a=TEXT), record("b", b=NUMBER)]}, record("a", "b", a=TEXT, b=NUMBER)),
        (
            {"oneOf": [record("a", "b", a=TEXT, b=TEXT), record("a", a=NUMBER), {"type": "null"}, {"not": {}, **TEXT}]},
            record("a", a={"anyOf": [TEXT, NUMBER]}, b=TEXT),
        ),
    ],
)
def test_the_root_becomes_a_plain_object(sent, schema, expected):
    parameters = sent(tools=[Tool("t", "", schema)])["tools"][0]["parameters"]
    assert {key: value for key, value in parameters.items() if key not in ("description", "$defs")} == expected
    assert all(key in parameters["description"] for key in schema if key.endswith("Of"))


def test_a_reference_into_a_union_still_leads_there(sent):
    schema = {"anyOf": [record(a=NUMBER), record(b={"$ref": "#/anyOf/0/properties/a"})]}
    validator = Draft202012Validator(sent(tools=[Tool("t", "", schema)])["tools"][0]["parameters"])
    assert validator.is_valid({"b": 1}) and not validator.is_valid({"b": "one"})


@pytest.mark.parametrize(
    ("tool", "error", "cause"),
    [
        (Tool("t", "", TEXT), InvalidRequestError, "must be an object"),
        (Tool("t", "", {"$ref": "#/$defs/Gone"}), InvalidRequestError, "points at nothing"),
        (Tool("t", "", {"anyOf": 1}), InvalidRequestError, "no valid JSON Schema"),
        (Tool("t", "", {"anyOf": [record()]}, strict=True), CapabilityError, "cannot be strict"),
    ],
)
def test_what_has_no_plain_root_is_refused(sent, tool, error, cause):
    with pytest.raises(error, match=cause):
        sent(tools=[tool])


def test_the_walker_visits_schemas_and_no_data():
    seen = []

    def visit(node, path):
        seen.append((str(path), path.pointer))
        return map_subschemas(node, path, visit) if isinstance(node, dict) else node

    schema = {"properties": {"a/b": {"anyOf": [True]}}, "default": {"items": {}}}
    rewrite = cached_rewrite(lambda root: visit(root, SchemaPath()))
    assert rewrite(schema) == schema and rewrite(json.loads(json.dumps(schema))) is rewrite(schema)
    assert seen[2:] == [("$.properties.a/b.anyOf[0]", "#/properties/a~1b/anyOf/0")]


def test_tools_are_declared_once_and_nobodys_change_reaches_another_call():
    seen = []

    @cached_declarations
    def declare(tool):
        seen.append(tool.name)
        return {"name": tool.name, "schema": tool.parameters}

    tools = [Tool("a"), Tool("b")]
    declare(tools)[0]["name"] = "edited by an adapter"
    tools[1].parameters["required"] = ["x"]
    assert declare([Tool("a"), Tool("b")]) == [{"name": name, "schema": Tool(name).parameters} for name in "ab"]
    assert seen == ["a", "b"]
    assert declare(tools)[1]["schema"]["required"] == ["x"]


@pytest.mark.parametrize(
    ("mime_type", "encoding"),
    [("text/csv", "utf-8-sig"), ("application/ld+json", "utf-16"), ("Text/Plain; charset=cp1252", "cp1252")],
)
def test_a_text_file_goes_as_text(sent, mime_type, encoding):
    file, picture = Media(mime_type, "café".encode(encoding), filename="a.txt"), Media("image/png", b"x")
    result = ToolResult("a", "Found.", media=(file, picture))
    user, _, tool = sent([Message.user(file), Message.assistant(ToolCall("a", "t", {})), Message.tool(result)])[
        "messages"
    ]
    text = user["parts"][0]["text"]
    assert 'name="a.txt"' in text and ">\ncafé\n<" in text
    assert tool["parts"][0]["content"] == "Found." + text and len(tool["parts"][0]["media"]) == 1


def test_a_file_that_the_vendor_takes_stays_one_and_a_wrong_encoding_is_named(sent, monkeypatch):
    message = Message.user(Media("text/csv", b"caf\xe9"))
    with pytest.raises(InvalidRequestError, match=r"not in UTF-8.*charset="):
        sent(message)
    monkeypatch.setattr(acme.AcmeLlm, "takes_file", lambda self, media: True)
    assert sent(message)["messages"][0]["parts"][0]["mime_type"] == "text/csv"
