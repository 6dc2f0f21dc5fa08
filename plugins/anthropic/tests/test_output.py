import copy
import json
from typing import Any, Literal

import jsonschema
import pytest
from pydantic import BaseModel, Field, create_model

from modelbay import CapabilityError, InvalidOutputError, InvalidRequestError, Message, OutputSchema, Tool, WebSearch
from modelbay_anthropic import closed_schema
from support.anthropic_replies import answering, message, text, tool_use
from support.anthropic_types import faults_in


class Cat(BaseModel):
    kind: Literal["cat"]


class Dog(BaseModel):
    kind: Literal["dog"]


class Book(BaseModel):
    title: str = Field(max_length=9, description="Its name.")
    pet: Cat | Dog = Field(discriminator="kind")


class Series(Book):
    sequel: "Series | None" = None


class Notes(BaseModel):
    by_day: dict[str, int]


def test_a_model_is_sent_in_the_native_form_and_comes_back_validated(claude, vendor, ask):
    vendor.play(answering(message(text('{"title": "Emma", "pet": {"kind": "cat"}}'))))
    assert ask(claude(), output=Book, reasoning_effort="low").value == Book(title="Emma", pet=Cat(kind="cat"))
    body = vendor.requests[0].json
    assert faults_in(body) == [] and body["output_config"]["effort"] == "low"
    book = body["output_config"]["format"]["schema"]
    assert book["additionalProperties"] is False and book["required"] == ["title", "pet"]
    assert book["properties"]["title"]["description"] == 'Its name.\nMust also fit: {"maxLength":9}'
    assert book["properties"]["pet"]["anyOf"] == [{"$ref": "#/$defs/Cat"}, {"$ref": "#/$defs/Dog"}]


def test_a_rule_that_the_vendor_cannot_enforce_is_checked_here(claude, vendor):
    written = '{"title": "Far too long a name", "pet": {"kind": "cat"}}'
    vendor.play(answering(message(text(written))))
    with pytest.raises(InvalidOutputError) as raised:
        claude().generate("Hi", output=Book)
    assert raised.value.text == written


def test_a_broken_schema_is_an_error_and_no_call_can_be_run(claude, vendor, ask):
    vendor.play(answering(message(text("{"), tool_use(), stop="schema_enforcement_failed")))
    with pytest.raises(InvalidOutputError) as raised:
        ask(claude())
    partial = raised.value.partial
    assert (raised.value.falls_back, partial.text, partial.tool_calls, partial.usage.total_tokens) == (
        True,
        "{",
        (),
        15,
    )


def test_names_and_defaults_that_look_like_keywords_survive():
    schema = {"type": "object", "properties": {"minimum": {"properties": {}, "default": {"id": 1, "minimum": 2}}}}
    before = copy.deepcopy(schema)
    assert closed_schema(schema)["properties"]["minimum"]["default"] == {"id": 1, "minimum": 2}
    assert schema == before


@pytest.mark.parametrize(
    ("kind", "value"), [(tuple[int, str], [1, "a"]), (set[int], [1]), (list[Cat], [{"kind": "cat"}])]
)
def test_a_closed_schema_still_takes_the_values(kind, value):
    assert jsonschema.Draft202012Validator(closed_schema(OutputSchema.of(kind).schema)).is_valid(value)


@pytest.mark.parametrize(
    ("output", "cause"),
    [
        (Notes, r"\$.properties.by_day' is a map"),
        (dict[str, Any], "is a map"),
        ({"type": "object"}, "is a map"),
        (list[Any], r"\$.items' allows any value"),
        ({"allOf": [{"properties": {}}, {"properties": {}}]}, "allOf"),
    ],
)
def test_a_strict_schema_with_no_closed_form_is_refused_with_its_path(claude, output, cause):
    with pytest.raises(CapabilityError, match=cause):
        claude().generate("Hi", output=OutputSchema.of(output).replace(strict=True))


def test_a_schema_that_holds_itself_is_refused():
    schema = {"type": "array"}
    schema["items"] = schema
    with pytest.raises(InvalidRequestError):
        closed_schema(schema)


def test_a_schema_that_is_not_strict_is_sent_as_written(sent, vendor):
    vendor.play(answering(message(text("{}"))))
    schema = {"type": "object", "properties": {}, "additionalProperties": False, "maxProperties": 0}
    assert sent(output=OutputSchema(schema, strict=False))["output_config"]["format"]["schema"] == schema


@pytest.mark.parametrize("strict", [None, True])
def test_a_tool_whose_schema_is_a_reference_keeps_its_properties(sent, strict):
    schema = sent(tools=[Tool("book", "", Series.model_json_schema(), strict)])["tools"][0]["input_schema"]
    assert schema["properties"].keys() == {"title", "pet", "sequel"}
    assert jsonschema.Draft202012Validator(schema).is_valid({"title": "Emma", "pet": {"kind": "cat"}})


def test_a_reference_has_only_a_description_beside_it():
    closed = closed_schema({"properties": {"size": {"$ref": "#/$defs/Size", "default": "big"}}})["properties"]["size"]
    assert closed.keys() == {"$ref", "description"} and "big" in closed["description"]


def answer(arguments):
    return tool_use("toolu_9", "final_answer") | {"input": arguments}


NESTED_LISTS = {"type": "array", "items": {"$ref": "#"}}
EMMA = {"title": "Emma", "pet": {"kind": "cat"}}
Wide = create_model("Wide", **{f"field{n}": (int | None, ...) for n in range(17)})
Loose = create_model("Loose", **{f"field{n}": (int, 0) for n in range(25)})


@pytest.mark.parametrize(
    ("output", "written", "wrapped"),
    [
        (Notes, {"by_day": {"mon": 1}}, False),
        (Series, EMMA | {"sequel": EMMA}, False),
        (Wide, dict.fromkeys(Wide.model_fields), False),
        (Loose, {}, False),
        (list[Notes], [{"by_day": {}}], True),
        (dict[str, Any], {"value": 1}, True),
        (Cat | Notes, {"kind": "cat"}, True),
        (NESTED_LISTS, [[], [[]]], True),
        ({"$id": "urn:notes", **OutputSchema.of(list[Notes]).schema}, [{"by_day": {}}], True),
        (OutputSchema({"type": "object"}, strict=False), {"any": "thing"}, True),
    ],
)
def test_what_cannot_be_enforced_comes_through_a_tool_in_the_callers_schema(claude, vendor, output, written, wrapped):
    arguments = {"value": written} if wrapped else written
    vendor.play(answering(message(text("Here it is."), answer(arguments), stop="tool_use")))
    *deltas, response = claude().stream("Hi", output=output)
    assert (json.loads(response.text), response.finish_reason, response.tool_calls) == (written, "stop", ())
    assert response.value == OutputSchema.of(output).parse(json.dumps(written))
    assert "".join(delta.text for delta in deltas) == response.text
    body = vendor.requests[0].json
    assert faults_in(body) == [] and "output_config" not in body and body["tool_choice"] == {"type": "any"}
    jsonschema.validate(arguments, body["tools"][0]["input_schema"])


@pytest.mark.parametrize(
    ("target", "options"),
    [
        ("claude-opus-5-6", {}),
        ("claude-haiku-4-5", {"reasoning_effort": "low"}),
        ("claude-sonnet-4-6", {"tools": [WebSearch()]}),
    ],
)
def test_a_model_that_cannot_be_forced_is_asked_and_may_answer_in_text(sent, vendor, target, options):
    vendor.play(answering(message(text('{"by_day": {}}'))))
    body = sent(target=target, system="Be brief", output=Notes, **options)
    assert "tool_choice" not in body and "final_answer" in body["system"][1]["text"]


def test_the_callers_own_tools_come_first(claude, vendor):
    llm, tools = claude(), [Tool("weather"), Tool("final_answer")]
    done = answer({"by_day": {"mon": 3}}) | {"name": "final_answer_"}
    vendor.play(answering(message(done, tool_use(), stop="tool_use")), answering(message(done, stop="tool_use")))
    first = llm.generate("Hi", tools=tools, output=Notes)
    (call,) = first.tool_calls
    history = [Message.user("Hi"), first.message, Message.tool_result(call, "3")]
    assert llm.generate(history, tools=tools, output=Notes, tool_choice="none").value == Notes(by_day={"mon": 3})
    assert [tool["name"] for tool in vendor.requests[1].json["tools"]] == ["final_answer_"]


def test_wrong_arguments_are_invalid_output_and_the_retry_says_why(claude, vendor):
    vendor.play(*(answering(message(answer({"by_day": days}), stop="tool_use")) for days in (7, {})))
    assert claude(retries=1).generate("Hi", output=Notes).value == Notes(by_day={})
    assert "$.by_day" in vendor.requests[1].json["messages"][-1]["content"][0]["text"]
