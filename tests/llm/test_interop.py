"""Values and errors in pydantic, FastAPI, pickles, task queues and saved files."""

import copy
import json
import pickle
from contextlib import asynccontextmanager
from pathlib import Path

import jsonschema
import pytest
from fastapi import FastAPI
from fastapi.encoders import jsonable_encoder
from pydantic import BaseModel, TypeAdapter, ValidationError

import modelbay
from modelbay import (
    Citation,
    InvalidRequestError,
    LlmResponse,
    Media,
    Message,
    Opaque,
    Reasoning,
    Text,
    TokenLogprob,
    Tool,
    ToolCall,
    ToolResult,
    VendorState,
    VendorStep,
)
from modelbay.testing import Answer, FakeLlm

STATE = VendorState("vendor", {"signature": "s"})
SOURCE = Citation(url="https://example.com", title="Tides")


class City(BaseModel):
    name: str


def results():
    step = VendorStep(STATE, "web_search", {"query": "tide"}, sources=(SOURCE,))
    answer = Answer(step, TokenLogprob('{"name": "Brest"}', -0.5, (TokenLogprob("{", -2.0),)), SOURCE)
    llm = FakeLlm(answer)
    response = llm.generate("Hi", output=City, logprobs=1, tools=[modelbay.WebSearch()])
    return [
        response,
        response.message,
        response.usage,
        Message.user("Hi", Media("image/png", b"\xff\xfe")),
        llm.embed(["a", "b"], dimensions=4),
        llm.rerank("a", ["a", "b"]),
        modelbay.EndpointHealth("fast", "acme", "acme-1", "closed", 0, 0, 0.0),
        modelbay.ProbeResult("fast", "acme", "acme-1", None, "no check", 0.0),
    ]


@pytest.fixture(params=range(8))
def value(request):
    return results()[request.param]


def test_a_value_is_a_pydantic_field(value):
    adapter = TypeAdapter(list[type(value) | None])
    assert adapter.validate_python([value])[0] is value
    assert adapter.validate_json(adapter.dump_json([value, None])) == [value, None]
    assert adapter.validate_python(adapter.dump_python([value])) == [value]
    for mode in ("validation", "serialization"):
        jsonschema.validate(json.loads(adapter.dump_json([value])), adapter.json_schema(mode=mode))


def test_a_value_is_written_where_no_type_is_declared(value):
    assert jsonable_encoder({"it": value}) == json.loads(TypeAdapter(dict).dump_json({"it": value}))
    assert jsonable_encoder(value) == value.to_dict()


def test_a_value_survives_pickle_and_copy(value):
    for again in (pickle.loads(pickle.dumps(value)), copy.copy(value), copy.deepcopy(value)):
        assert again == value
        assert not isinstance(value, LlmResponse) or again.value == City(name="Brest")


@pytest.mark.parametrize("data", [{"role": "robot", "parts": []}, {"role": "tool", "parts": [Text("a").to_dict()]}, 1])
def test_a_wrong_value_is_a_validation_error(data):
    with pytest.raises(ValidationError):
        TypeAdapter(Message).validate_python(data)


async def test_fastapi_takes_messages_and_returns_a_response():
    httpx = pytest.importorskip("httpx")
    app = FastAPI()

    class Question(BaseModel):
        history: list[Message]

    @app.post("/")
    async def ask(question: Question) -> LlmResponse[City]:
        return await FakeLlm(City(name="Oslo")).agenerate(question.history, output=City)

    async with httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://localhost") as client:
        answer = (await client.post("/", json={"history": [Message.user("Hi").to_dict()]})).json()
    assert (answer["text"], answer["cost"], answer["usage"]["input_tokens"]) == ('{"name":"Oslo"}', None, 1)
    schemas = app.openapi()["components"]["schemas"]
    assert {"text", "cost", "usage"} <= schemas["LlmResponse"]["properties"].keys()
    assert {"Message", "Usage", "ToolCall"} <= schemas.keys()


def test_every_error_is_rebuilt_from_its_json_args_as_celery_does():
    special = {
        modelbay.CatalogError: [modelbay.Problem("It is wrong")],
        modelbay.AllFailedError: [modelbay.ServerError("It is down")],
    }
    public = [getattr(modelbay, name) for name in modelbay.__all__ if name.endswith("Error")]
    for kind in public:
        error = kind(special.get(kind, "It failed"))
        rebuilt = kind(*json.loads(json.dumps(error.args)))
        assert str(rebuilt) == str(error) == str(pickle.loads(pickle.dumps(error)))


@pytest.mark.parametrize("number", [float("nan"), float("inf")])
def test_numbers_that_json_lacks_do_not_turn_into_null(number):
    for make in (lambda: ToolCall("c", "f", {"x": [number]}), lambda: Tool("f", "", {"maximum": number})):
        with pytest.raises(InvalidRequestError, match="NaN or infinity"):
            make()
    assert json.loads(ToolResult.of(ToolCall("c", "f", {}), [number]).content) in (["NaN"], ["Infinity"])


def test_citations_steps_and_logprobs_survive_saving():
    response = results()[0]
    assert response.citations and response.steps[0].sources and response.logprobs[0].top
    history = [Message.user("Hi"), response.message]
    assert modelbay.load_messages(modelbay.dump_messages(history)) == history


def test_a_conversation_saved_by_the_first_release_opens_whole():
    saved = Path(__file__).with_name("saved_by_0.1.0.json").read_text(encoding="utf-8")
    history = modelbay.load_messages(saved)
    call = ToolCall("c1", "tide", {"port": "Brest", "day": None}, STATE)
    assert history[2] == Message.assistant(Reasoning("Hm.", STATE), Opaque(STATE), Text("One.", STATE), call)
    assert modelbay.dump_messages(history) == saved.strip()


async def test_a_session_that_fails_to_open_leaves_no_frame_of_the_adapter():
    class Live(FakeLlm):
        @asynccontextmanager
        async def open_live(self, config):
            raise modelbay.AuthenticationError("Wrong key")
            yield

    with pytest.raises(modelbay.AuthenticationError) as raised:
        await Live().connect().__aenter__()
    assert "open_live" not in [entry.name for entry in raised.traceback]


@pytest.mark.parametrize(
    ("parts", "plain_text"),
    [
        (["Hi"], "Hi"),
        ([""], ""),
        ([], None),
        (["Hi", "there"], None),
        ([modelbay.Reasoning("Hm")], None),
        ([modelbay.Text("Hi", modelbay.VendorState("acme", {}))], None),
    ],
)
def test_plain_text_is_in_every_copy_and_in_no_file(parts, plain_text):
    message = modelbay.Message.assistant(*parts)
    copies = [
        copy.copy(message),
        copy.deepcopy(message),
        pickle.loads(pickle.dumps(message)),
        modelbay.load_messages(modelbay.dump_messages([message]))[0],
        modelbay.Message.assistant("Other").replace(parts=parts),
    ]
    assert {each.plain_text for each in [message, *copies]} == {plain_text}
    assert "plain_text" not in message.to_dict()
