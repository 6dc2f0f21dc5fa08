"""Structured output as models really write it, and files as people really name them."""

import tracemalloc
from datetime import date
from typing import Annotated, Literal
from uuid import UUID

import pytest
from pydantic import AfterValidator, BaseModel, Field

from modelbay import Citation, InvalidOutputError, InvalidRequestError, Media, Reasoning
from modelbay.testing import Answer, FakeLlm

JSON = '{"code": "```x```"}'
PNG = b"\x89PNG\r\n\x1a\n" + bytes(16)


class Cat(BaseModel, extra="forbid"):
    kind: Literal["cat"]


class Dog(BaseModel):
    kind: Literal["dog"]


@pytest.mark.parametrize("fenced", ["```json\n{}\n```", "\n```JSON\r\n{}\r\n```\n", "```{}```", "~~~~\n{}\n~~~~"])
def test_one_code_fence_is_taken_off(fenced):
    llm = FakeLlm(fenced.replace("{}", JSON))
    for response in (llm.generate("Hi", output=dict[str, str]), [*llm.stream("Hi", output={"type": "object"})][-1]):
        assert (response.text, response.value) == (JSON, {"code": "```x```"})
    assert llm.generate("Hi").text == fenced.replace("{}", JSON)


def test_parts_and_citations_follow_the_text_out_of_its_fence():
    llm = FakeLlm(Answer("```json\n[", Reasoning("Hm."), "12", Citation(title="T"), "]\n```"))
    response = llm.generate("Hi", output=list[int])
    assert (response.text, response.reasoning) == ("[12]", "Hm.")
    assert response.text[response.citations[0].start : response.citations[0].end] == "12"


@pytest.mark.parametrize("text", ["Here: ```json\n1\n```", "```json\n1\n```\n```json\n2\n```", "```json\n1", "```"])
def test_anything_more_or_less_than_one_fence_is_invalid(text):
    with pytest.raises(InvalidOutputError) as raised:
        FakeLlm(text).generate("Hi", output=int)
    assert raised.value.text == text


@pytest.mark.parametrize(
    ("output", "text"),
    [
        (Cat, '{"kind": "cat", "§§": 1}'),
        (Cat, '{"kind": "§§"}'),
        (Cat, "§§"),
        (dict[str, int], '{"§§": "x"}'),
        (Annotated[Cat | Dog, Field(discriminator="kind")], '{"kind": "§§"}'),
        (Annotated[str, AfterValidator(float)], '"§§"'),
        (UUID, '"§§"'),
        (date, '"§§"'),
        ({"type": "object", "additionalProperties": {"type": "integer"}, "required": ["a"]}, '{"§§": "§§"}'),
        ({"type": "object"}, "§§"),
    ],
)
def test_the_error_never_quotes_the_model(output, text):
    with pytest.raises(InvalidOutputError) as raised:
        FakeLlm(text).generate("Hi", output=output)
    assert "§" not in str(raised.value) + repr(raised.value.attempts) + repr(raised.value.__context__)


@pytest.mark.parametrize(
    ("name", "data", "mime_type"),
    [
        ("shot.jpg", PNG, "image/png"),
        ("shot", PNG, "image/png"),
        ("shot.txt", PNG, "image/png"),
        ("paper", b"%PDF-1.4\n", "application/pdf"),
        ("sound.mp3", b"RIFF\x10\0\0\0WAVEfmt " + bytes(20), "audio/wav"),
        ("cars.csv", b"BMW,1\n", "text/csv"),
        ("data.json", b"{}", "application/json"),
        ("app.ts", b"let x = 1\n", "text/"),
        ("Makefile", "all: é\n".encode(), "text/plain"),
    ],
)
def test_a_files_type_comes_from_its_bytes(tmp_path, name, data, mime_type):
    (tmp_path / name).write_bytes(data)
    assert Media.from_file(tmp_path / name).mime_type.startswith(mime_type)
    assert Media.from_file(tmp_path / name, "image/gif").mime_type == "image/gif"


def test_unknown_bytes_need_a_type():
    with pytest.raises(InvalidRequestError, match="pass `mime_type`"):
        Media.from_bytes(bytes(9), filename="blob.bin")


@pytest.mark.parametrize("pattern", [r"^(\w+\s?)*$", r"^(?!x)[a-z ]+$"], ids=["backtracks", "looks ahead"])
def test_a_pattern_is_checked_and_no_answer_makes_that_endless(pattern):
    schema = {"type": "string", "pattern": pattern}
    assert FakeLlm('"two words"').generate("Hi", output=schema).value == "two words"
    with pytest.raises(InvalidOutputError, match="'pattern'"):
        FakeLlm(f'"{"a" * 80}!"').generate("Hi", output=schema)


def test_large_schemas_are_not_kept_for_ever():
    llm = FakeLlm("1")
    tracemalloc.start()
    try:
        for number in range(40):
            llm.generate("Hi", output={"type": "integer", "description": f"{number}{'x' * 1_000_000}"})
            llm.requests.clear()
        kept, _ = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert kept < 40_000_000
