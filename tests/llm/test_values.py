from typing import Literal

import pytest
from pydantic import BaseModel

import modelbay
from modelbay import InvalidRequestError, LlmRequest, Media, Message, Tool, ToolCall, VendorState
from support import acme

SAVED_VERSION_1 = """{"version":1,"messages":[
{"role":"system","parts":[{"type":"text","text":"Be brief."}],"cache":true},
{"role":"user","parts":[{"type":"media","mime_type":"image/png","data":"+/8="},
 {"type":"media","mime_type":"application/pdf","url":"https://example.com/a.pdf","filename":"a.pdf"}]},
{"role":"assistant","parts":[{"type":"reasoning","text":"","state":{"origin":"a@b","data":{"signature":"a+b/c=="}}},
 {"type":"opaque","state":{"origin":"a@b","data":{"n":1}}},{"type":"tool_call","id":"1","name":"f","arguments":{"x":[1]}}]},
{"role":"tool","parts":[{"type":"tool_result","call_id":"1","content":"{\\"y\\":2}","is_error":true,"name":"f"}]}]}"""
CALL = ToolCall("1", "f", {"x": [1]})
HISTORY = [
    Message.system("Be brief.", cache=True),
    Message.user(
        Media("image/png", b"\xfb\xff"), Media.from_url("https://example.com/a.pdf").replace(filename="a.pdf")
    ),
    Message.assistant(
        modelbay.Reasoning("", VendorState("a@b", {"signature": "a+b/c=="})),
        modelbay.Opaque(VendorState("a@b", {"n": 1})),
        CALL,
    ),
    Message.tool_result(CALL, {"y": 2}, is_error=True),
]


class City(BaseModel):
    """A place."""

    name: str
    people: int


def test_saved_messages_of_version_1_open_whole():
    assert modelbay.load_messages(SAVED_VERSION_1) == HISTORY == modelbay.load_messages(modelbay.dump_messages(HISTORY))


@pytest.mark.parametrize(("old", "new"), [('"version":1', '"version":3'), ('"cache"', '"cached"'), ("]}]}", "")])
def test_what_cannot_be_loaded_whole_is_refused(old, new):
    with pytest.raises(InvalidRequestError, match="saved messages"):
        modelbay.load_messages(SAVED_VERSION_1.replace(old, new))


def test_a_request_is_immutable_and_round_trips():
    request = LlmRequest(
        messages=list(HISTORY), tools=[City], output=City, stop=["x"], temperature=0, tool_choice="City"
    )
    assert LlmRequest.from_json(request.to_json()) == request
    assert isinstance(request.messages, tuple)
    with pytest.raises(AttributeError):
        request.temperature = 1


def test_tools_come_from_functions_and_models():
    def weather(city: str, unit: Literal["C", "F"] = "C") -> str:
        """Today's weather."""

    function, model = LlmRequest([Message.user("Hi")], tools=[weather, City]).tools
    assert (function.name, function.description, function.parameters["required"]) == (
        "weather",
        "Today's weather.",
        ["city"],
    )
    assert function.parameters["properties"]["unit"]["enum"] == ["C", "F"]
    assert (model.name, model.description, list(model.parameters["properties"])) == (
        "City",
        "A place.",
        ["name", "people"],
    )


@pytest.mark.parametrize(
    ("prompt", "options", "words"),
    [
        ([], {}, "one or more Message"),
        (["Hi"], {}, "Message.user"),
        (None, {}, "Message.user"),
        ("\ud83d", {}, "JSON"),
        ("Hi", {"temprature": 1}, "Did you mean 'temperature'"),
        ("Hi", {"temperature": float("nan")}, "numbers"),
        ("Hi", {"max_tokens": "9"}, "whole number"),
        ("Hi", {"tools": [Tool("a"), Tool("a")]}, "same name"),
        ("Hi", {"tools": ["a"]}, "a tool is"),
        ("Hi", {"tools": [Tool("look")], "tool_choice": "lok"}, "Did you mean 'look'"),
        ("Hi", {"tools": City}, "is a list"),
        ("Hi", {"tools": [lambda: 0]}, "no name"),
        ("Hi", {"tools": [dict]}, "no JSON Schema"),
        ("Hi", {"tool_choice": {"type": "function"}}, "a tool's name"),
        ("Hi", {"stop": 5}, "list of strings"),
        ("Hi", {"system": 5}, "not int"),
        ("Hi", {"output": [City]}, "such as list"),
        ("Hi", {"output": {"const": object()}}, "JSON"),
        ("Hi", {"extra": [1]}, "must be a dict"),
        ("Hi", {"extra": {"top_k": 1}}, "keyed by provider"),
        ("Hi", {"output": {"type": "objekt"}}, "no valid JSON Schema"),
        ("Hi", {"output": {"$ref": "http://127.0.0.1:9/schema"}}, "define it under"),
    ],
)
def test_a_bad_request_says_what_to_change(acme_llm, vendor, prompt, options, words):
    with pytest.raises(InvalidRequestError, match=words):
        acme_llm().generate(prompt, **options)
    assert vendor.requests == []


def test_keywords_go_over_a_request_which_goes_over_the_catalog(acme_llm, vendor):
    vendor.play(acme.answer())
    llm = acme_llm(settings={"max_tokens": 1, "temperature": 1})
    llm.generate(LlmRequest([Message.user("Hi")], max_tokens=2), temperature=0, system="Be brief.")
    body = vendor.requests[0].json
    assert (body["limit"], body["heat"], body["messages"][0]["role"]) == (2, 0, "system")


@pytest.mark.parametrize(
    ("output", "value"),
    [(City, City(name="Oslo", people=7)), (City.model_json_schema(), {"name": "Oslo", "people": 7})],
)
def test_structured_output_is_validated(acme_llm, vendor, output, value):
    wrong = '{"name": "Oslo", "people": "private"}'
    vendor.play(acme.stream('{"name": "Oslo",', '"people": 7}'), acme.answer(wrong), acme.answer("{", finish="long"))
    llm = acme_llm()
    assert list(llm.stream("Hi", output=output))[-1].value == value
    with pytest.raises(modelbay.InvalidOutputError, match=r"\$\.people") as caught:
        llm.generate("Hi", output=output)
    assert caught.value.text == wrong and "private" not in str(caught.value)
    cut = llm.generate("Hi", output=output)
    with pytest.raises(modelbay.InvalidOutputError, match="max_tokens"):
        _ = cut.value


async def test_a_model_without_live_sessions_says_so(acme_llm):
    with pytest.raises(modelbay.CapabilityError, match="no live sessions"):
        async with acme_llm().connect():
            pass


def test_an_adapter_that_cannot_stream_is_streamed_whole():
    class Whole(modelbay.BaseLlm):
        async def complete(self, request, call):
            return modelbay.LlmResponse(Message.assistant("Hi", CALL), modelbay.FinishReason.TOOL_CALLS)

    assert list(Whole("m").stream("Hi"))[:-1] == [
        modelbay.TextDelta("Hi"),
        modelbay.ToolCallDelta(0, "1", "f", '{"x":[1]}'),
    ]


@pytest.mark.parametrize("timeout", ["5", float("nan")])
def test_a_timeout_is_a_number(acme_llm, timeout):
    with pytest.raises(modelbay.UsageError, match="seconds"):
        acme_llm().generate("Hi", timeout=timeout)


@pytest.mark.parametrize(("options", "words"), [({"voise": "a"}, "Did you mean 'voice'"), ({"modality": "a"}, "audio")])
async def test_a_sessions_options_are_checked(acme_llm, options, words):
    with pytest.raises(InvalidRequestError, match=words):
        async with acme_llm().connect(**options):
            pass


@pytest.mark.parametrize(
    "save",
    [
        lambda: modelbay.dump_messages([{"role": "user", "content": "Hi"}]),
        lambda: modelbay.dump_messages([Message.user("Hi", cache="long")]),
        lambda: modelbay.dump_messages([Message.user("\ud83d")]),
        lambda: LlmRequest(HISTORY, seed="1").to_json(),
        lambda: Message.system(None),
        lambda: Message.tool_result(CALL, object()),
        lambda: ToolCall("1", "f", '{"x": 1}'),
    ],
)
def test_what_would_not_load_back_is_refused_before_it_is_saved(save):
    with pytest.raises(InvalidRequestError):
        save()


def test_later_changes_to_the_callers_objects_change_no_request():
    data, pixels = {"x": [1]}, bytearray(b"a")
    turn = Message.assistant(ToolCall("1", "f", data), Media("image/png", pixels))
    request = LlmRequest([turn], tools=[Tool("f", "", data)], output=modelbay.OutputSchema(data), extra={"acme": data})
    before = request.to_json()
    data["x"].append(2)
    pixels[0] = 0
    assert request.to_json() == before


async def test_a_stream_asks_what_the_history_held_when_it_was_called(acme_llm, vendor):
    vendor.play(acme.either)
    llm, history = acme_llm(), [Message.user("one")]
    blocking, awaited = llm.stream(history), llm.astream(history)
    history.append(Message.user("two"))
    assert list(blocking)[-1].text == [event async for event in awaited][-1].text == "one"


def test_changing_a_calls_arguments_leaves_the_history_alone(acme_llm, vendor):
    vendor.play(acme.answer("", call={"id": "1", "name": "f", "arguments": {"x": [1]}}))
    response = acme_llm().generate("Hi")
    response.tool_calls[0].arguments["password"] = "added by the program"
    assert response.message == Message.assistant(CALL)


def test_a_changed_output_schema_still_gives_its_model():
    strict = modelbay.OutputSchema.of(City).replace(strict=True)
    assert strict.parse('{"name": "Oslo", "people": 7}') == City(name="Oslo", people=7)


def test_a_response_that_names_no_model_gets_that_of_the_member_that_answered():
    class Bare(modelbay.BaseLlm):
        async def complete(self, request, call):
            if self.model == "down":
                raise modelbay.ServerError("down")
            return modelbay.LlmResponse(Message.assistant("Hi"), modelbay.FinishReason.STOP)

    assert modelbay.FallbackLlm([Bare("down"), Bare("up")]).generate("Hi").model == "up"


def test_a_model_that_contains_itself_keeps_its_description():
    class Folder(BaseModel):
        """A tree."""

        children: list["Folder"]

    assert Tool.from_model(Folder).description == "A tree."
