"""What type checkers must infer. A line that must be refused has an ignore comment, which is an error if unused."""

from dataclasses import dataclass
from enum import Enum
from typing import Any, Literal, TypedDict, assert_type

from pydantic import BaseModel

import modelbay
from modelbay import BaseLlm, LlmResponse, Message
from modelbay.testing import FakeLlm


class City(BaseModel):
    name: str


@dataclass
class Point:
    x: int


class Row(TypedDict):
    id: int


class Mood(Enum):
    GLAD = "glad"


def weather(city: str) -> str:
    return city


def values(llm: BaseLlm) -> None:
    assert_type(llm.generate("Hi", output=City, timeout=5, tags={"customer": "c"}, temperature=0).value, City)
    assert_type(llm.generate("Hi", output=list[City]).value, list[City])
    assert_type(llm.generate("Hi", output=Point).value, Point)
    assert_type(llm.generate("Hi", output=Row).value, Row)
    assert_type(llm.generate("Hi", output=Mood).value, Mood)
    assert_type(llm.generate("Hi", output={"type": "object"}).value, Any)
    assert_type(llm.generate("Hi").text, str)
    llm.generate("Hi", output=Literal["yes", "no"])
    _ = llm.generate("Hi", output=City).value.size  # type: ignore
    llm.generate("Hi", temprature=0)  # type: ignore
    for event in llm.stream("Hi", output=City):
        if isinstance(event, LlmResponse):
            assert_type(event.value, City)


async def async_values(llm: BaseLlm) -> LlmResponse:
    async for event in llm.astream("Hi", output=City):
        match event:
            case modelbay.TextDelta(text):
                assert_type(text, str)
            case LlmResponse():
                assert_type(event.value, City)
    response = await llm.agenerate("Hi", output=City)
    assert_type(response, LlmResponse[City])
    return response


def prompts() -> None:
    llm = FakeLlm(City(name="Oslo"), Point(1))
    toolbox = modelbay.Toolbox([weather])
    response = llm.generate([Message.system("Hi"), {"role": "user", "content": "Hi"}], tools=toolbox)
    assert_type(toolbox.run(response.tool_calls), Message)
    llm.generate(modelbay.to_chat([response.message]), tools=[weather, City, modelbay.WebSearch(), {"name": "f"}])
