import datetime

import pytest
from google.adk.agents.context_cache_config import ContextCacheConfig
from google.adk.models.llm_request import LlmRequest
from google.genai import types
from google.genai.types import Part

from modelbay import CallTimeoutError, InvalidRequestError, Media, Message, Text, Tool, ToolCall, ToolResult
from modelbay.adk import CatalogLlm
from modelbay.testing import Answer
from support.adk_runs import ask, content

TOOLS = [types.Tool(function_declarations=[types.FunctionDeclaration(name=name) for name in "abc"])]


def call(name, **fields):
    return Part(function_call=types.FunctionCall(name=name, **fields))


def result(name, response, **fields):
    return Part(function_response=types.FunctionResponse(name=name, response=response, **fields))


async def test_what_is_not_set_is_not_sent(fake):
    await ask(fake)
    assert fake.requests[0] == type(fake.requests[0])([Message.user("Hi")])


@pytest.mark.parametrize(
    ("config", "expected"),
    [
        ({"temperature": 0, "top_p": 0.5, "top_k": 3}, {"temperature": 0, "top_p": 0.5, "top_k": 3}),
        ({"max_output_tokens": 9, "seed": 1, "stop_sequences": ["x"]}, {"max_tokens": 9, "seed": 1, "stop": ("x",)}),
        ({"presence_penalty": 1, "frequency_penalty": 2}, {"presence_penalty": 1, "frequency_penalty": 2}),
        ({"thinking_config": {"thinking_level": "LOW"}}, {"reasoning_effort": "low"}),
        ({"thinking_config": {"thinking_budget": 64}}, {"reasoning_budget": 64}),
        ({"thinking_config": {"thinking_budget": 0}}, {"reasoning_effort": "none", "reasoning_budget": None}),
        ({"thinking_config": {"thinking_budget": -1}}, {"reasoning_effort": None, "reasoning_budget": None}),
        ({"candidate_count": 1, "response_modalities": ["TEXT"], "safety_settings": []}, {"output": None}),
    ],
)
async def test_settings(fake, config, expected):
    await ask(fake, **config)
    assert {name: getattr(fake.requests[0], name) for name in expected} == expected


@pytest.mark.parametrize(("seconds", "cache"), [(1800, "short"), (3600, "long")])
async def test_a_context_cache_asks_for_prompt_caching(fake, seconds, cache):
    request = LlmRequest(cache_config=ContextCacheConfig(ttl_seconds=seconds))
    await anext(CatalogLlm(fake).generate_content_async(request))
    assert fake.requests[0].cache == cache


async def test_the_http_timeout_is_the_calls(fake, stream):
    fake.play(Answer("Late", delay=60))
    with pytest.raises(CallTimeoutError):
        await ask(fake, stream=stream, http_options={"timeout": 10})


@pytest.mark.parametrize("instruction", ["a\n\nb", content("user", "a", "b"), ["a", Part(text="b")]])
async def test_each_form_of_system_instruction(fake, instruction):
    await ask(fake, system_instruction=instruction)
    assert fake.requests[0].messages[0] == Message.system("a\n\nb")


@pytest.mark.parametrize(
    ("mode", "allowed", "offered", "choice"),
    [
        ("AUTO", None, "abc", None),
        ("NONE", None, "abc", "none"),
        ("ANY", None, "abc", "required"),
        ("ANY", ["b"], "abc", "b"),
        ("ANY", ["a", "c"], "ac", "required"),
        ("VALIDATED", ["a"], "a", None),
    ],
)
async def test_tool_choice(fake, mode, allowed, offered, choice):
    calling = {"mode": mode, "allowed_function_names": allowed}
    await ask(fake, tools=TOOLS, tool_config={"function_calling_config": calling})
    assert fake.requests[0].tools == tuple(Tool(name, strict=mode == "VALIDATED" or None) for name in offered)
    assert fake.requests[0].tool_choice == choice


GOOGLE_SCHEMA = {
    "type": "OBJECT",
    "properties": {
        "type": {"type": "STRING", "nullable": True, "example": "x"},
        "floor": {"type": "INTEGER", "format": "enum", "enum": ["1", "2"]},
        "nullable": {"type": "ARRAY", "minItems": 1, "items": {"ref": "#/defs/Tag"}},
    },
    "propertyOrdering": ["floor"],
    "defs": {"Tag": {"anyOf": [{"type": "BOOLEAN"}], "default": {"type": "KEPT"}}},
}
JSON_SCHEMA = {
    "type": "object",
    "properties": {
        "floor": {"type": "integer", "enum": [1, 2]},
        "type": {"anyOf": [{"type": "string", "examples": ["x"]}, {"type": "null"}]},
        "nullable": {"type": "array", "minItems": 1, "items": {"$ref": "#/$defs/Tag"}},
    },
    "$defs": {"Tag": {"anyOf": [{"type": "boolean"}], "default": {"type": "KEPT"}}},
}


@pytest.mark.parametrize(
    "config",
    [
        {"response_schema": types.Schema(**GOOGLE_SCHEMA)},
        {"response_schema": GOOGLE_SCHEMA},
        {"response_schema": JSON_SCHEMA},
        {"response_json_schema": JSON_SCHEMA},
    ],
)
async def test_schemas_become_json_schema(fake, config):
    fake.play("{}")
    declared = types.FunctionDeclaration(name="f", parameters=GOOGLE_SCHEMA)
    await ask(fake, tools=[types.Tool(function_declarations=[declared])], **config)
    request = fake.requests[0]
    assert request.output.schema == request.tools[0].parameters == JSON_SCHEMA
    assert list(request.output.schema["properties"]) == list(JSON_SCHEMA["properties"])


async def test_json_without_a_schema_asks_for_an_object(fake):
    fake.play('{"a": 1}')
    await ask(fake, response_mime_type="application/json")
    assert fake.requests[0].output.schema == {"type": "object"}


async def test_media(fake):
    picture = Part(inline_data=types.Blob(data=b"\x89PNG", mime_type="image/png", display_name="a.png"))
    await ask(fake, content("user", "See", picture, Part(file_data=types.FileData(file_uri="gs://b/c.pdf"))))
    assert fake.requests[0].messages[0].parts == (
        Text("See"),
        Media("image/png", b"\x89PNG", filename="a.png"),
        Media("application/pdf", url="gs://b/c.pdf"),
    )


async def test_calls_without_ids_are_paired_by_name_and_order(fake):
    await ask(
        fake,
        content("model", call("a", args={"n": 1}), call("b"), call("a", args={"n": 2})),
        content("user", result("b", {"r": "b"}), result("a", {"r": 1}), result("a", {"r": 2}), "And then?"),
    )
    asked, answered, user = fake.requests[0].messages
    by_id = {part.call_id: part.content for part in answered.parts}
    assert [by_id[call.id] for call in asked.tool_calls] == ['{"r":1}', '{"r":"b"}', '{"r":2}']
    assert user == Message.user("And then?")


async def test_a_result_keeps_its_error_media_and_values_that_are_not_json(fake):
    screenshot = types.FunctionResponsePart.from_bytes(data=b"x", mime_type="image/png")
    response = {"error": "é", "on": datetime.date(2030, 1, 2), "raw": b"\0\1\2"}
    await ask(
        fake, content("model", call("a", id="1")), content("user", result("a", response, id="1", parts=[screenshot]))
    )
    assert [message.parts for message in fake.requests[0].messages] == [
        (ToolCall("1", "a", {}),),
        (ToolResult("1", '{"error":"é","on":"2030-01-02","raw":"AAEC"}', True, (Media("image/png", b"x"),), "a"),),
    ]


@pytest.mark.parametrize(
    ("config", "named"),
    [
        ({"safety_settings": [{"threshold": "BLOCK_ONLY_HIGH"}]}, "safety_settings"),
        ({"cached_content": "c"}, "cached_content"),
        ({"logprobs": 0}, "logprobs"),
        ({"store": False}, "store"),
        ({"candidate_count": 2}, "candidate_count"),
        ({"response_modalities": ["IMAGE"]}, "response_modalities"),
        ({"response_mime_type": "text/x.enum"}, "response_mime_type"),
        ({"http_options": {"base_url": "http://127.0.0.1:1"}}, "base_url"),
        ({"tools": [types.Tool(url_context={})]}, "urlContext"),
        ({"tools": [types.Tool(computer_use={})]}, "computer_use"),
        ({"tool_config": {"retrieval_config": {}}}, "retrieval_config"),
        ({"system_instruction": Part.from_bytes(data=b"x", mime_type="image/png")}, "inline_data"),
    ],
)
async def test_settings_with_no_translation_are_errors(fake, config, named):
    with pytest.raises(InvalidRequestError, match=named):
        await ask(fake, **config)
    assert not fake.requests


@pytest.mark.parametrize(
    ("turn", "named"),
    [
        (content("user", Part(text="a", video_metadata={"fps": 1})), "video_metadata"),
        (content("user", result("a", {}, id="1", will_continue=True)), "will_continue"),
        (content("user", result("a", {})), "follows no call"),
        (content("user", call("a")), "not ToolCall"),
        (content("narrator", "a"), "narrator"),
        (content("model", Part(text="a", thought_signature=b"modelbay1:{")), "damaged"),
    ],
)
async def test_parts_with_no_translation_are_errors(fake, turn, named):
    with pytest.raises(InvalidRequestError, match=named):
        await ask(fake, turn)
    assert not fake.requests
