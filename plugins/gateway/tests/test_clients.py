"""The official openai packages, unchanged, through the gateway."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import openai
import pydantic
import pytest

from modelbay.testing import Canned
from support import anthropic_replies as claude
from support.gateway import KEY
from support.routes import breaks_after, says
from support.servers import INSTALLED

HI = [{"role": "user", "content": "Hi"}]
WEATHER = {"name": "weather", "parameters": {"type": "object", "properties": {"city": {"type": "string"}}}}
PIXEL = "data:image/png;base64,iVBORw0KGgo="


class City(pydantic.BaseModel):
    name: str


def claude_says(*blocks, **how):
    whole = claude.message(*blocks, **how)

    def reply(request):
        streamed = Canned.events([(event["type"], event) for event in claude.events_of(whole)])
        return streamed if request.json.get("stream") else Canned.json(whole)

    return reply


THINKS_AND_CALLS = claude_says(claude.thinking(), claude.text("Wait"), claude.tool_use(city="Oslo"), stop="tool_use")


def vectors(request):
    data = [{"index": index, "embedding": [index + 1, 0.5]} for index in range(len(request.json["input"]))]
    return Canned.json({"data": data, "usage": {"prompt_tokens": 4, "total_tokens": 4}})


def test_chat_plain_and_streamed(client, vendor):
    vendor.play(says("Hel", "lo", gap=0.01))
    content = [{"type": "text", "text": "Hi"}, {"type": "image_url", "image_url": {"url": PIXEL}}]
    asked = {"model": "chat", "messages": [{"role": "user", "content": content}], "user": "u-1", "top_p": 1, "seed": 7}
    whole = client.chat.completions.create(**asked)
    openai.types.chat.ChatCompletion.model_validate(whole.to_dict())
    assert (whole.model, whole.choices[0].message.content, whole.usage.total_tokens) == ("chat", "Hello", 5)
    assert vendor.requests[0].json == {"model": "chat", "messages": asked["messages"], "seed": 7}
    with client.chat.completions.stream(**asked, stream_options={"include_usage": True}) as stream:
        final = stream.get_final_completion()
    assert (final.choices[0].message.content, final.choices[0].finish_reason, final.usage) == (
        "Hello",
        "stop",
        whole.usage,
    )


def test_responses_plain_and_streamed(client, vendor):
    vendor.play(claude_says(claude.thinking(), claude.text("Hello")))
    whole = client.responses.create(model="claude", instructions="Be brief", input="Hi", store=False)
    openai.types.responses.Response.model_validate(whole.to_dict())
    assert (whole.output_text, whole.output[0].summary[0].text, whole.usage.total_tokens) == ("Hello", "Hmm", 15)
    with client.responses.stream(model="claude", input="Hi") as stream:
        events = list(stream)
        assert stream.get_final_response().output_text == "Hello"
    assert "".join(event.delta for event in events if event.type == "response.output_text.delta") == "Hello"
    assert [event.sequence_number for event in events] == list(range(len(events)))


def test_structured_output(client, vendor):
    vendor.play(says('{"name": "Oslo"}'))
    parsed = client.chat.completions.parse(model="chat", messages=HI, response_format=City).choices[0].message.parsed
    assert (
        parsed == client.responses.parse(model="chat", input="Hi", text_format=City).output_parsed == City(name="Oslo")
    )


def assert_signature_came_back(vendor):
    _, turn, results = vendor.requests[-1].json["messages"]
    assert turn["content"][0] == claude.thinking()
    assert turn["content"][-1]["id"] == results["content"][0]["tool_use_id"] == "toolu_1"


@pytest.mark.parametrize("streamed", [False, True])
def test_a_chat_tool_loop_keeps_its_signatures(client, vendor, streamed):
    vendor.play(THINKS_AND_CALLS, claude_says(claude.text("Sunny")))
    asked = {"model": "claude", "tools": [{"type": "function", "function": WEATHER}]}
    if streamed:
        with client.chat.completions.stream(messages=HI, **asked) as stream:
            turn = stream.get_final_completion().choices[0].message
    else:
        turn = client.chat.completions.create(messages=HI, **asked).choices[0].message
    [call] = turn.tool_calls
    assert (json.loads(call.function.arguments), "127.0.0.1" in turn.to_json()) == ({"city": "Oslo"}, False)
    history = [*HI, turn, {"role": "tool", "tool_call_id": call.id, "content": "sunny"}]
    assert client.chat.completions.create(messages=history, **asked).choices[0].message.content == "Sunny"
    assert_signature_came_back(vendor)
    client.with_options(api_key="narrow").chat.completions.create(messages=history, **asked)
    assert "signature" not in vendor.requests[-1].body.decode()  # it was sealed for another owner


@pytest.mark.parametrize("streamed", [False, True])
def test_a_responses_tool_loop_keeps_its_signatures(client, vendor, streamed):
    vendor.play(THINKS_AND_CALLS, claude_says(claude.text("Sunny")))
    asked = {"model": "claude", "tools": [{"type": "function", **WEATHER}]}
    if streamed:
        with client.responses.stream(input=HI, **asked) as stream:
            output = stream.get_final_response().output
    else:
        output = client.responses.create(input=HI, **asked).output
    result = {"type": "function_call_output", "call_id": output[-1].call_id, "output": "sunny"}
    assert client.responses.create(input=[*HI, *output, result], **asked).output_text == "Sunny"
    assert_signature_came_back(vendor)


@pytest.mark.parametrize("how", [{}, {"encoding_format": "float"}])
def test_embeddings(client, vendor, how):
    vendor.play(vectors)
    result = client.embeddings.create(model="vectors", input=["a", "b"], **how)
    assert ([each.embedding for each in result.data], result.usage.prompt_tokens) == ([[1, 0.5], [2, 0.5]], 4)


def test_a_key_lists_and_reaches_only_its_own_names(client):
    narrow = client.with_options(api_key="narrow")
    assert [model.id for model in client.models.list()] == ["chat", "vectors", "plain", "claude"]
    assert [model.id for model in narrow.models.list()] == [narrow.models.retrieve("claude").id]
    for name in ("chat", "absent"):
        with pytest.raises(openai.NotFoundError, match="does not exist, or this key may not use it"):
            narrow.chat.completions.create(model=name, messages=HI)


def test_a_stream_that_breaks_raises_and_never_finishes(client, gateway, vendor):
    vendor.play(breaks_after("Hel"))
    for stream in (
        lambda: client.chat.completions.create(model="chat", messages=HI, stream=True),
        lambda: client.responses.create(model="chat", input="Hi", stream=True),
    ):
        with pytest.raises(openai.APIError, match="TruncatedStreamError"):
            list(stream())
    _, text = gateway.send("/v1/chat/completions", {"model": "chat", "messages": HI, "stream": True})
    assert "Hel" in text and "[DONE]" not in text and '"finish_reason":"' not in text


def test_a_token_limit_is_no_clean_finish(client, vendor):
    vendor.play(says("Hel", finish="length"))
    assert client.chat.completions.create(model="chat", messages=HI).choices[0].finish_reason == "length"
    assert client.responses.create(model="chat", input="Hi").incomplete_details.reason == "max_output_tokens"


@pytest.mark.server
def test_the_node_package(gateway, vendor, tmp_path):
    search = os.pathsep.join([str(INSTALLED / "node" / "bin"), *os.get_exec_path()])
    node, modules = shutil.which("node", path=search), INSTALLED / "node" / "node_modules"
    if not (node and (modules / "openai").exists()):
        pytest.skip("Node or its openai package is not installed; run `nox -s servers`")
    (tmp_path / "node_modules").symlink_to(modules)
    script = shutil.copy(Path(__file__).with_name("client.mjs"), tmp_path)
    sunny = claude_says(claude.text("Sunny"))
    vendor.play(says("Hel", "lo"), says("Hel", "lo"), says('{"name": "Oslo"}'), vectors, THINKS_AND_CALLS, sunny)
    done = subprocess.run([node, script, gateway.url, KEY], capture_output=True, text=True, timeout=120, env={})
    assert done.stderr == ""
    assert json.loads(done.stdout) == ["Hello", "Hello", {"name": "Oslo"}, [1, 0.5], "Sunny"]
    assert_signature_came_back(vendor)
