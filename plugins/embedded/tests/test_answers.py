"""The real engine on the real test model. So small a model's words vary, so these look mostly at shape."""

import asyncio
import itertools
import json
import os
import threading
import time
from typing import Annotated, Literal

import pytest
from pydantic import UUID4, BaseModel, Field, HttpUrl

import modelbay
from modelbay import FinishReason, Media, Message, TextDelta, ToolCall
from support.servers import TOOL_TEMPLATE, model_folder

pytestmark = pytest.mark.server

QUESTION = "What is the capital of France?"
ENDLESS = {"max_tokens": 4000, "extra": {"embedded": {"ignore_eos": True}}}
#: Fails with what it was given, which is the only way to see what reaches a template.
TELLTALE = (
    "{{ raise_exception(messages | map(attribute='content') | join('|') ~ (tools | default([], true) | length)) }}"
)


class Place(BaseModel):
    city: Literal["Paris", "Rome"]


class Trip(BaseModel):
    """Plan a trip."""

    to: Place


@pytest.fixture(scope="module")
def registry(tmp_path_factory):
    folder = tmp_path_factory.mktemp("embedded")
    (folder / "model").symlink_to(model_folder())
    (folder / "telltale.jinja").write_text(TELLTALE)
    entry = {"provider": "embedded", "target": "./model", "retries": 0, "settings": {"temperature": 0, "max_tokens": 8}}
    catalog = [
        {**entry, "name": "plain"},
        {**entry, "name": "tools", "opts": {"chat_template": str(TOOL_TEMPLATE)}},
        {**entry, "name": "telltale", "opts": {"chat_template": "telltale.jinja"}},
    ]
    (folder / "catalog.yaml").write_text(json.dumps(catalog))
    with modelbay.load(folder / "catalog.yaml") as registry:
        yield registry


@pytest.fixture
def llm(registry):
    return registry.get("plain")


def workers():
    return [thread for thread in threading.enumerate() if thread.name == "modelbay-work"]


def test_plain_and_streamed_answers_agree(llm):
    before = dict(os.environ)
    response = llm.generate(QUESTION)
    *deltas, streamed = llm.stream(QUESTION)
    assert "Paris" in response.text
    assert len(deltas) > 1 and {type(delta) for delta in deltas} == {TextDelta}
    assert "".join(delta.text for delta in deltas) == streamed.text == response.text
    assert response.usage == streamed.usage
    assert response.usage.input_tokens > 8 and 0 < response.usage.output_tokens <= 8
    assert os.environ == before


@pytest.mark.parametrize("stop", ["Paris", "is Paris", "ris"])
def test_stop_sequences(llm, stop):
    response = llm.generate(QUESTION, stop=[stop], max_tokens=20)
    assert response.finish_reason is FinishReason.STOP
    assert response.text and "Paris" not in response.text


@pytest.mark.parametrize(("name", "options"), [("plain", {}), ("tools", {"tools": [Trip], "output": Place})])
def test_a_token_count_is_what_a_call_then_uses(registry, name, options):
    llm, prompt = registry.get(name), [Message.system("Be brief."), Message.user("Wo liegt Köln?")]
    count = llm.count_tokens(prompt, **options)
    assert count == llm.generate(prompt, max_tokens=80, **options).usage.input_tokens
    assert count == llm.count_tokens(prompt, **options)


def test_structured_output(llm):
    assert llm.generate(QUESTION, output=Place, max_tokens=40).value.city in ("Paris", "Rome")


def test_rules_that_the_engine_cannot_enforce_are_checked_afterwards(llm):
    class Awkward(BaseModel):
        id: UUID4
        link: HttpUrl
        tags: set[bool]
        word: str = Field(pattern=r"\bcat\b")

    assert llm.generate(QUESTION, output=Awkward, max_tokens=1).text.startswith("{")
    with pytest.raises(modelbay.InvalidOutputError, match="does not fit"):
        llm.generate(QUESTION, output=Annotated[HttpUrl, Field(max_length=3)], max_tokens=40)
    assert {*llm.generate(QUESTION, output=dict[Literal["a", "b"], bool], max_tokens=40).value} <= {"a", "b"}


@pytest.mark.parametrize("choice", ["required", "Trip"])
def test_a_forced_tool_call_and_its_result(registry, choice):
    llm, question = registry.get("tools"), Message.user("Plan a trip to Rome.")
    *deltas, first = llm.stream(question, tools=[Trip], tool_choice=choice, max_tokens=80)
    [call] = first.tool_calls
    assert (first.finish_reason, first.text, call.name) == (FinishReason.TOOL_CALLS, "", "Trip")
    assert json.loads("".join(delta.arguments for delta in deltas)) == call.arguments
    assert Trip.model_validate(call.arguments)
    history = [question, first.message, Message.tool_result(call, "Booked")]
    assert llm.generate(history, tools=[Trip], tool_choice="none").text


def test_structured_output_leaves_room_for_tools(registry):
    response = registry.get("tools").generate(QUESTION, tools=[Trip], output=Place, max_tokens=80)
    assert response.tool_calls or response.value


def test_a_text_file_reaches_the_template_as_text(registry):
    with pytest.raises(modelbay.InvalidRequestError, match="Köln,1"):
        registry.get("telltale").generate(Message.user("Sum up", Media("text/csv", "Köln,1".encode())))


def test_the_template_sees_earlier_calls_and_their_errors(registry):
    call = ToolCall("a", "Trip", {"to": "Köln"})
    history = [Message.user("Go"), Message.assistant(call), Message.tool_result(call, "full", is_error=True)]
    with pytest.raises(modelbay.InvalidRequestError) as caught:
        registry.get("telltale").generate(history, tools=[Trip])
    assert 'Go|<tool_call> {"name": "Trip", "arguments": {"to": "Köln"}} </tool_call>|Error: full1' in str(caught.value)


@pytest.mark.parametrize(
    ("prompt", "options", "kind", "words"),
    [
        ("hello " * 9000, {}, modelbay.ContextLengthError, "8192 tokens"),
        ("Hi", {"tools": [Trip]}, modelbay.CapabilityError, "no place for tools"),
        ("Hi", {"output": {"not": {"type": "string"}}}, modelbay.CapabilityError, "cannot enforce"),
        ("Hi", {"seed": 1}, modelbay.CapabilityError, "seed"),
        ("Hi", {"reasoning_effort": "max"}, modelbay.CapabilityError, "xhigh"),
        (Message.user(Media("application/zip", b"a")), {}, modelbay.CapabilityError, "text only"),
        ("Hi", {"temperature": -1}, modelbay.InvalidRequestError, "negative"),
        ("\ud800", {}, modelbay.InvalidRequestError, "refuses"),
        ("Hi", {"extra": {"embedded": {"enable_shell": True}}}, modelbay.InvalidRequestError, "enable_shell"),
        ("Hi", {"extra": {"plain": {"min_p": "low"}}}, modelbay.InvalidRequestError, "refuses"),
    ],
    ids=itertools.count(),
)
def test_what_cannot_be_served_is_an_error(llm, prompt, options, kind, words):
    with pytest.raises(kind, match=words):
        llm.generate(prompt, **options)
    assert llm.generate("Hi", max_tokens=1).usage.output_tokens == 1


async def test_calls_run_side_by_side_and_leave_the_loop_free(llm):
    endless = llm.astream("Count.", **ENDLESS)
    await anext(endless)
    answers = await asyncio.gather(*(llm.agenerate(QUESTION, max_tokens=count) for count in (1, 2, 3, 4)))
    await endless.aclose()
    assert [answer.usage.output_tokens for answer in answers] == [1, 2, 3, 4]
    assert {answer.finish_reason for answer in answers} == {FinishReason.MAX_TOKENS}


def test_a_timeout_stops_the_engine(llm):
    llm.generate("Hi", max_tokens=1)
    with pytest.raises(modelbay.CallTimeoutError):
        llm.generate("Count.", timeout=0.3, **ENDLESS)
    deadline = time.monotonic() + 20
    while workers() and time.monotonic() < deadline:
        time.sleep(0.05)
    assert not workers()
