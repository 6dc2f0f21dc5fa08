import copy
from typing import Any, Literal

import jsonschema
import pytest
from pydantic import BaseModel, Field

from modelbay import CapabilityError, InvalidOutputError, InvalidRequestError, OutputSchema, Tool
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
    sequel: "Book | None" = None


class Notes(BaseModel):
    by_day: dict[str, int]


def test_a_model_is_sent_in_the_native_form_and_comes_back_validated(claude, vendor, ask):
    vendor.play(answering(message(text('{"title": "Emma", "pet": {"kind": "cat"}}'))))
    assert ask(claude(), output=Book, reasoning_effort="low").value == Book(title="Emma", pet=Cat(kind="cat"))
    body = vendor.requests[0].json
    assert faults_in(body) == [] and body["output_config"]["effort"] == "low"
    book = body["output_config"]["format"]["schema"]["$defs"]["Book"]
    assert book["additionalProperties"] is False and book["required"] == ["title", "pet"]
    assert book["properties"]["title"]["description"] == 'Its name.\nMust also fit: {"maxLength":9}'
    assert book["properties"]["pet"]["anyOf"] == [{"$ref": "#/$defs/Cat"}, {"$ref": "#/$defs/Dog"}]
    assert book["properties"]["sequel"]["anyOf"] == [{"$ref": "#/$defs/Book"}, {"type": "null"}]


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
def test_a_schema_with_no_closed_form_is_refused_with_its_path(claude, output, cause):
    with pytest.raises(CapabilityError, match=cause):
        claude().generate("Hi", output=output)


def test_a_schema_that_holds_itself_is_refused():
    schema = {"type": "array"}
    schema["items"] = schema
    with pytest.raises(InvalidRequestError):
        closed_schema(schema)


def test_a_schema_that_is_not_strict_is_sent_as_written(sent, vendor):
    vendor.play(answering(message(text("{}"))))
    body = sent(output=OutputSchema({"type": "object"}, strict=False))
    assert body["output_config"]["format"]["schema"] == {"type": "object"}


@pytest.mark.parametrize("strict", [None, True])
def test_a_tool_whose_schema_is_a_reference_keeps_its_properties(sent, strict):
    schema = sent(tools=[Tool("book", "", Book.model_json_schema(), strict)])["tools"][0]["input_schema"]
    assert schema["properties"].keys() == {"title", "pet", "sequel"}
    assert jsonschema.Draft202012Validator(schema).is_valid({"title": "Emma", "pet": {"kind": "cat"}})


def test_a_reference_has_only_a_description_beside_it():
    closed = closed_schema({"properties": {"size": {"$ref": "#/$defs/Size", "default": "big"}}})["properties"]["size"]
    assert closed.keys() == {"$ref", "description"} and "big" in closed["description"]
