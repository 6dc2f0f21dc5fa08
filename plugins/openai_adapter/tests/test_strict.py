"""Structured output and strict tools: the rewritten schema, and the answer with the rewrite undone."""

import copy
import json
import random
from typing import Annotated, Literal

import jsonschema
import pytest
from openai.lib._pydantic import _ensure_strict_json_schema
from pydantic import BaseModel, Field

from modelbay import CapabilityError, InvalidOutputError, InvalidRequestError, OutputSchema, Tool
from support.openai_replies import answer, call_item, chat_call, chat_reply, message_item, responses_reply, say
from support.openai_types import check_request


class Address(BaseModel):
    title: str
    floor: int = 1
    note: str | None = "none given"


class Person(BaseModel):
    name: str
    home: Address = Field(description="Where they live.")
    others: list[Address] = []


class Node(BaseModel):
    label: str = "leaf"
    children: list["Node"]


class Cat(BaseModel):
    kind: Literal["cat"]
    age: int = 3


class Dog(BaseModel):
    kind: Literal["dog"]
    age: int | None = 5


class Pets(BaseModel):
    pets: list[Annotated[Cat | Dog, Field(discriminator="kind")]]


def record(**properties):
    return {"type": "object", "properties": properties}


@pytest.fixture
def ask(vendor, model):
    """The declaration that was sent for `output`, and the value made of the model's `written` answer."""

    def ask(output, written, llm=None):
        vendor.play(say(json.dumps(written)))
        value = (llm or model()).generate("Hello", output=output).value
        body = check_request(vendor.requests[-1].json)
        return (body["text"]["format"] if "input" in body else body["response_format"]["json_schema"]), value

    return ask


def assert_strict(schema, written):
    """The official package finds nothing left to tighten, and a model bound by the schema could write this."""
    tightened = copy.deepcopy(schema)
    assert _ensure_strict_json_schema(tightened, path=(), root=tightened) == schema
    assert schema["type"] == "object" and "oneOf" not in json.dumps(schema)
    jsonschema.validate(written, schema)


BLANK = {"title": "t", "floor": None, "note": None}


@pytest.mark.parametrize(
    ("output", "written", "value"),
    [
        (
            Person,
            {"name": "Ada", "home": BLANK, "others": None},
            Person(name="Ada", home=Address(title="t", floor=1, note=None)),
        ),
        (
            Node,
            {"label": "a", "children": [{"label": None, "children": []}]},
            Node(label="a", children=[Node(children=[])]),
        ),
        (
            Pets,
            {"pets": [{"kind": "dog", "age": None}, {"kind": "cat", "age": None}]},
            Pets(pets=[Dog(kind="dog", age=None), Cat(kind="cat")]),
        ),
        (list[Address], {"value": [BLANK]}, [Address(title="t", note=None)]),
        (list[Cat] | list[Address], {"value": [BLANK]}, [Address(title="t", note=None)]),
        (int, {"value": 7}, 7),
        ({"type": "array", "items": {"$ref": "#"}}, {"value": [[], [[]]]}, [[], [[]]]),
        (record(a={"enum": ["x"]}, b={"type": ["string", "null"]}), {"a": None, "b": None}, {"b": None}),
    ],
    ids=["nested", "recursive", "union", "list", "union of lists", "number", "recursive list", "plain schema"],
)
def test_output_is_strict_and_comes_back_as_asked(model, ask, api, output, written, value):
    declared, found = ask(output, written, model(api=api))
    assert declared["strict"] is True and found == value
    assert_strict(declared["schema"], written)


def test_names_and_defaults_that_look_like_keywords_survive(ask):
    tagged = record(id={"type": "integer"}) | {"default": {"id": 1}}
    schema = record(title={"type": "string"}, default=tagged, discriminator={"type": "string"})
    before = copy.deepcopy(schema)
    declared, _ = ask(schema, dict.fromkeys(schema["properties"]))
    assert declared["schema"]["required"] == ["title", "default", "discriminator"]
    assert declared["schema"]["properties"]["default"]["description"] == 'Default: {"id":1}'
    assert schema == before


@pytest.mark.parametrize(
    ("inner", "cause"),
    [
        ({"type": "object", "additionalProperties": {"type": "integer"}}, "free-form map"),
        ({"type": "object"}, "free-form map"),
        ({}, "no type"),
        ({"type": "array", "items": {}}, "list of anything"),
        ({"type": "string", "format": "uri"}, "format"),
        ({"type": "string", "not": {"const": "x"}}, "uses not"),
        ({"allOf": [record(), record()]}, "combines"),
        ({"enum": ['13"', '15"']}, "quote or line break"),
        ({"$ref": "#/properties/tags"}, "no definition"),
    ],
)
def test_what_strict_mode_cannot_say_is_an_error_or_is_sent_whole(vendor, model, ask, inner, cause):
    schema = record(tags=inner)
    for options in ({"output": OutputSchema(schema, strict=True)}, {"tools": [Tool("f", "", schema, strict=True)]}):
        with pytest.raises(CapabilityError, match=rf"\$\.properties\.tags .*{cause}"):
            model().generate("Hello", **options)
    assert not vendor.requests
    declared, _ = ask(schema, {})
    assert (declared["strict"], declared["schema"]) == (False, schema)


def test_a_broken_schema_is_a_bad_request(model):
    with pytest.raises(InvalidRequestError, match="no valid JSON Schema"):
        model().generate("Hello", tools=[Tool("f", "", {"type": "object", "properties": ["a"]}, strict=True)])


def test_a_compatible_server_gets_the_schema_as_it_is_unless_strict(model, ask):
    llm, schema = model("openai-compatible"), record(a={"type": "integer"})
    assert ask(schema, {}, llm) == ({"name": "output", "schema": schema}, {})
    declared, value = ask(OutputSchema(schema, strict=True), {"a": None}, llm)
    assert (declared["schema"]["required"], value) == (["a"], {})


@pytest.mark.parametrize(
    ("output", "text"), [(Address, '{"title":null}'), (Address, "Sure!"), (list[int], '{"values":[1]}')]
)
def test_a_reply_that_does_not_fit_is_an_error_with_the_text(vendor, model, output, text):
    vendor.play(say(text))
    with pytest.raises(InvalidOutputError) as caught:
        model().generate("Hello", output=output)
    assert caught.value.text == text


def test_commentary_is_not_parsed(vendor, model, streaming):
    items = message_item("Let me see.", phase="commentary"), message_item('{"title":"t"}', phase="final_answer")
    vendor.play(responses_reply(streaming, *items))
    assert answer(model(), streaming, output=Address).value == Address(title="t")


def test_a_strict_tools_arguments_lose_only_the_added_nulls(vendor, model, api, streaming):
    arguments = json.dumps(BLANK)
    if api == "chat":
        calls = [chat_call("a", "strict", arguments), chat_call("b", "loose", arguments)]
        vendor.play(chat_reply(streaming, None, tool_calls=calls))
    else:
        vendor.play(responses_reply(streaming, call_item("a", "strict", arguments), call_item("b", "loose", arguments)))
    tools = [Tool.from_model(Address, name="strict", strict=True), Tool.from_model(Address, name="loose")]
    response = answer(model(api=api), streaming, tools=tools)
    assert [call.arguments for call in response.tool_calls] == [{"title": "t", "note": None}, BLANK]
    declared = check_request(vendor.requests[0].json)["tools"][0]
    assert_strict(declared.get("function", declared)["parameters"], BLANK)


def made_up(rng, depth):
    """A schema, a value that fits it, and that value as strict mode would write it."""
    kind = rng.choice(["leaf", "leaf", "list", "nullable", "object", "object"]) if 0 < depth < 4 else None
    if kind == "leaf" or depth >= 4:
        schema, value = rng.choice([({"type": "integer"}, 1), ({"enum": ["a"]}, "a"), ({"type": "null"}, None)])
        return schema, value, value
    if kind in ("list", "nullable"):
        schema, value, written = made_up(rng, depth + 1)
        if kind == "list":
            return {"type": "array", "items": schema}, [value], [written]
        return {"anyOf": [{"type": "null"}, schema]}, value, written
    schema, value, written = record() | {"required": []}, {}, {}
    for name in rng.sample(["a", "type", "items", "$ref", "properties"], rng.randint(0, 4)):
        child, value[name], written[name] = made_up(rng, depth + 1)
        schema["properties"][name] = child
        if rng.random() < 0.4:
            schema["required"].append(name)
        elif rng.random() < 0.5 and not jsonschema.Draft202012Validator(child).is_valid(None):
            del value[name]
            written[name] = None
    return schema, value, written


def test_any_value_survives_the_trip_through_strict_mode(model, ask):
    rng, llm = random.Random(1), model()
    for _ in range(60):
        schema, value, written = made_up(rng, 0)
        declared, found = ask(schema, written, llm)
        assert found == value
        assert_strict(declared["schema"], written)


def test_a_tool_whose_schema_is_a_reference_is_sent_as_an_object(model, sent):
    node = {"type": "object", "properties": {"next": {"$ref": "#/$defs/Node"}}}
    (tool,) = sent(model(), tools=[Tool("walk", "", {"$ref": "#/$defs/Node", "$defs": {"Node": node}})])["tools"]
    assert tool["parameters"] == {**node, "$defs": {"Node": node}}


def test_a_pattern_that_looks_around_is_described_and_checked_here(model, sent):
    code = {"type": "string", "pattern": "^(?!0)[0-9]+$"}
    schema = {"type": "object", "properties": {"code": code}, "required": ["code"]}
    asked = sent(model(), output=schema, reply='{"code": "10"}')["text"]["format"]
    written = asked["schema"]["properties"]["code"]
    assert asked["strict"] and "pattern" not in written and code["pattern"] in written["description"]
    with pytest.raises(InvalidOutputError):
        sent(model(), output=schema, reply='{"code": "01"}')


@pytest.mark.parametrize(
    ("output", "written", "shown"),
    [(list[int], '{"value": [1]}', "[1]"), (record(a={"type": "string"}) | {"required": []}, '{"a": null}', "{}")],
)
def test_no_text_or_delta_shows_the_rewrite(vendor, model, api, output, written, shown):
    vendor.play(say(written))
    *deltas, response = model(api=api).stream("Hello", output=output)
    assert "".join(delta.text for delta in deltas) == response.text == shown


def test_without_a_native_form_the_model_is_told_the_schema(vendor, model):
    vendor.play(say('```json\n{"value": [{"a": 1}]}\n```'))
    response = model("deepseek").generate("Hello", system="Be brief.", output=list[dict[str, int]])
    assert (response.value, response.text) == ([{"a": 1}], '[{"a":1}]')
    body = vendor.requests[0].json
    assert body["response_format"] == {"type": "json_object"}
    assert body["messages"][0]["content"].startswith("Be brief.\n\nGive your final answer as JSON")


def test_null_is_seen_through_references_that_go_round(ask):
    first, second = {"$ref": "#/$defs/First"}, {"$ref": "#/$defs/Second"}
    definitions = {"First": {"anyOf": [{"type": "null"}, second]}, "Second": {"anyOf": [{"type": "null"}, first]}}
    definitions["Third"] = {"anyOf": [second, {"type": "string"}]}
    schema = record(a={"$ref": "#/$defs/Third"}, b={"type": "string"}) | {"$defs": definitions}
    assert ask(schema, {"a": None, "b": None})[1] == {"a": None}


def test_a_schema_past_strict_modes_limits_is_sent_whole(ask):
    deep = record()
    for _ in range(10):
        deep = record(a=deep)
    for schema in (deep, record(a={"enum": list(range(1001))})):
        assert ask(schema, {})[0]["strict"] is False


def test_a_tuple_gets_items_and_an_enum_a_type(model, sent):
    def locate(point: tuple[float, float]):
        """Find."""

    output = record(a={"enum": ["x", None]}) | {"required": ["a"]}
    body = sent(model(), reply='{"a": null}', tools=[locate], output=output)
    assert "items" in body["tools"][0]["parameters"]["properties"]["point"]
    assert body["text"]["format"]["schema"]["properties"]["a"]["type"] == ["string", "null"]
