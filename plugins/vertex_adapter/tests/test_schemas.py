import copy
from typing import Literal

import pytest
from jsonschema import Draft202012Validator
from pydantic import BaseModel, Field

from modelbay import CapabilityError, InvalidOutputError, Tool
from support.google_wire import answer, saying


class Author(BaseModel):
    name: str = Field(pattern="^[A-Z]")


class Book(BaseModel):
    kind: Literal["book"]
    title: str
    author: Author = Field(description="Who wrote it.")
    editor: Author | None = None
    shelf: dict[str, int] = {"const": 1}


class Tree(BaseModel):
    children: list["Tree"] = []


class Chain(BaseModel):
    next: "Chain | None"


BOOK = {"kind": "book", "title": "T", "author": {"name": "A"}}


@pytest.fixture
def declared(model, sent):
    """The schema that Gemini gets for a tool."""
    llm = model()

    def declared(tool):
        llm.generate("Hello", tools=[Tool("t", parameters=tool) if isinstance(tool, dict) else tool])
        return sent()["tools"][0]["functionDeclarations"][0]["parametersJsonSchema"]

    return declared


def test_structured_output(model, vendor, sent, ask):
    vendor.play(saying(answer(Book(**BOOK).model_dump_json())))
    assert ask(model(), output=Book).value == Book(**BOOK)
    config = sent()["generationConfig"]
    assert config["responseMimeType"] == "application/json"
    properties = config["responseJsonSchema"]["properties"]
    assert properties["author"] == {"anyOf": [{"$ref": "#/$defs/Author"}], "description": "Who wrote it."}
    assert properties["kind"]["enum"] == ["book"] and "const" not in properties["kind"]
    assert "title" in properties and properties["shelf"]["default"] == {"const": 1}


def test_a_rule_that_gemini_ignores_is_checked_here(model, vendor):
    vendor.play(saying(answer('{"name": "lower"}')))
    with pytest.raises(InvalidOutputError) as caught:
        model().generate("Hello", output=Author)
    assert caught.value.text == '{"name": "lower"}'


@pytest.mark.parametrize(
    "change", [{}, {"kind": "film"}, {"author": {}}, {"author": None}, {"editor": None}, {"editor": {"name": 1}}]
)
def test_the_meaning_is_kept(declared, change):
    before, after = (Draft202012Validator(schema) for schema in (Book.model_json_schema(), declared(Book)))
    assert after.is_valid(BOOK | change) == before.is_valid(BOOK | change)


def test_older_drafts(declared):
    schema = {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "type": "object",
        "properties": {"a": {"allOf": [{"$ref": "#/definitions/A"}]}, "definitions": {"items": [{"const": 1}]}},
        "definitions": {"A": {"type": "string"}},
    }
    original = copy.deepcopy(schema)
    assert declared(schema) == {
        "type": "object",
        "properties": {"a": {"anyOf": [{"$ref": "#/$defs/A"}]}, "definitions": {"prefixItems": [{"enum": [1]}]}},
        "$defs": {"A": {"type": "string"}},
    }
    assert schema == original


def test_a_recursive_schema_stays_recursive(model, vendor, sent, declared):
    schema = declared(Tree)
    assert schema["type"] == "object" and schema["properties"]["children"]["items"] == {"$ref": "#/$defs/Tree"}
    llm = model()
    vendor.play(saying(answer('{"children": [{}]}')))
    assert llm.generate("Hello", output=Tree).value == Tree(children=[Tree()])
    assert sent()["generationConfig"]["responseJsonSchema"] == Tree.model_json_schema()


def test_output_that_gemini_cannot_follow_is_asked_for_in_json_mode(model, vendor, sent, ask):
    llm = model()
    vendor.play(saying(answer('{"next": {"next": null}}')))
    assert ask(llm, output=Chain).value == Chain(next=Chain(next=None))
    assert sent()["generationConfig"] == {"responseMimeType": "application/json"}
    assert "#/$defs/Chain" in sent()["systemInstruction"]["parts"][0]["text"]


@pytest.mark.parametrize(
    ("inner", "why"),
    [
        ({"allOf": [{"properties": {"x": {}}}, {"properties": {"y": {}}}]}, "no allOf"),
        ({"$ref": "#/$defs/Gone"}, "points at nothing"),
        ({"$ref": "#", "anyOf": [{}]}, "no union beside"),
    ],
)
def test_what_gemini_would_reduce_is_refused_with_its_path(declared, inner, why):
    with pytest.raises(CapabilityError, match=f"tool 't' at '#/properties/a'.*{why}"):
        declared({"type": "object", "properties": {"a": inner}})


def test_a_schema_that_changes_between_calls_is_not_served_stale(declared):
    tool = Tool("t", parameters={"type": "object", "properties": {}})
    assert declared(tool)["properties"] == {}
    tool.parameters["properties"]["a"] = {"type": "string"}
    assert declared(tool)["properties"] == {"a": {"type": "string"}}
