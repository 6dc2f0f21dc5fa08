"""The tools of a real MCP server go to every HTTP provider, in its SDK's request types, and round a tool loop."""

import json
import re
import sys
from functools import partial
from importlib.metadata import entry_points
from typing import Any, NamedTuple

from jsonschema import Draft202012Validator
from mcp import Client, StdioServerParameters

from modelbay import Message, Toolbox, ToolCallDelta
from modelbay.testing import Canned
from support import anthropic_replies as claude
from support import anthropic_types, bedrock_checks, mcp_server, openai_types
from support import bedrock_replies as bedrock
from support import google_wire as google
from support import openai_replies as openai

#: Each tool's arguments, and what the server answers to them.
CALLS = {
    "calendar.add": ({"event": {"kind": "meal", "guests": {"a": 2}}}, "added a meal for 2"),
    "3d.regions": ({}, "north and south"),
    "files.attach": ({"link": "notes"}, "attached notes"),
    "walk": ({"label": "a", "next": {"label": "b"}}, "from a to b"),
    "long_" * 25: ({}, "a long name"),
}


class Api(NamedTuple):
    """A check of a body by the SDK's types, its tools' names and schemas, valid names, and a reply that calls tools."""

    is_valid: Any
    tools: Any
    names: str
    calling: Any


def chat_calling(calls):
    made = [openai.chat_call(call_id, name, json.dumps(arguments)) for call_id, name, arguments in calls]
    return openai.chat_reply(True, None, tool_calls=made)


def is_valid_chat(body):
    for message in body["messages"]:
        message.pop("reasoning_content", None)  # some vendors' own field, which OpenAI's types lack
    return openai_types.check_request(body)


CHAT = Api(
    is_valid_chat,
    lambda body: [(tool["function"]["name"], tool["function"]["parameters"]) for tool in body["tools"]],
    r"[\w-]{1,64}",
    chat_calling,
)
RESPONSES = Api(
    openai_types.check_request,
    lambda body: [(tool["name"], tool["parameters"]) for tool in body["tools"]],
    r"[\w-]{1,64}",
    lambda calls: openai.responses_reply(True, *(openai.call_item(i, n, json.dumps(a)) for i, n, a in calls)),
)
CLAUDE = Api(
    lambda body: not anthropic_types.faults_in(body),
    lambda body: [(tool["name"], tool["input_schema"]) for tool in body["tools"]],
    r"[\w-]{1,128}",
    lambda calls: claude.answering(claude.message(*(claude.tool_use(i, n, **a) for i, n, a in calls), stop="tool_use")),
)
BEDROCK = Api(
    lambda body: not bedrock_checks.faults_in(body, "ConverseStream"),
    lambda body: [(t["toolSpec"]["name"], t["toolSpec"]["inputSchema"]["json"]) for t in body["toolConfig"]["tools"]],
    r"[\w-]{1,64}",
    lambda calls: bedrock.answering(
        bedrock.reply(*(bedrock.tool_use(i, n, **a) for i, n, a in calls), stop="tool_use")
    ),
)
GEMINI = Api(
    google.check_body,
    lambda body: [(tool["name"], tool["parametersJsonSchema"]) for tool in body["tools"][0]["functionDeclarations"]],
    r"[A-Za-z_][\w.:-]{0,127}",
    lambda calls: Canned.events([google.answer(*(google.call(name, arguments) for _, name, arguments in calls))]),
)

KEY = {"api_key": "literal:made-up-key"}
ON_CHAT = [point.name for point in entry_points(group="modelbay.providers") if point.module == "modelbay_openai"]
PROVIDERS = [
    *((name, KEY | {"api": "chat"} if name in ("openai", "azure") else KEY, CHAT) for name in [*ON_CHAT, "local"]),
    ("openai", KEY | {"api": "responses"}, RESPONSES),
    ("azure", KEY | {"api": "responses"}, RESPONSES),
    ("anthropic", KEY, CLAUDE),
    ("bedrock", KEY | {"region": "us-east-1"}, BEDROCK),
    ("gemini", KEY, GEMINI),
    ("vertex", {"project": "acme", "access_token": "literal:made-up-token"}, GEMINI),
]


def calls_every_tool(api, request):
    names = [name for name, _ in api.tools(request.json)]
    calls = zip(names, CALLS.values(), strict=True)
    reply = api.calling([(f"call0000{index}", name, arguments) for index, (name, (arguments, _)) in enumerate(calls)])
    return reply if isinstance(reply, Canned) else reply(request)


async def round_the_loop(llm, vendor, api, toolbox):
    vendor.play(partial(calls_every_tool, api))
    history = [Message.user("Use them all.")]
    for _ in range(2):
        *deltas, response = [event async for event in llm.astream(history, tools=toolbox)]
        assert {delta.name for delta in deltas if isinstance(delta, ToolCallDelta)} == set(CALLS)
        history += [response.message, await toolbox.arun(response.tool_calls)]
        assert [result.content for result in history[-1].parts] == [answer for _, answer in CALLS.values()]

    last = vendor.requests[-1]
    assert api.is_valid(last.json)
    for (name, schema), (arguments, answer) in zip(api.tools(last.json), CALLS.values(), strict=True):
        assert re.fullmatch(api.names, name) and last.body.count(f'"{name}"'.encode()) >= 2
        assert schema["type"] == "object" and "properties" in schema
        assert schema.keys().isdisjoint({"$ref", "anyOf", "oneOf", "allOf"})
        Draft202012Validator(schema).validate(arguments)
        assert answer.encode() in last.body


async def test_every_provider_takes_a_servers_tools(boot, vendor, subtests):
    async with Client(StdioServerParameters(command=sys.executable, args=[mcp_server.__file__])) as client:

        async def on_the_server(name, /, **arguments):
            return (await client.call_tool(name, arguments)).content[0].text

        toolbox = Toolbox([(tool, partial(on_the_server, tool.name)) for tool in (await client.list_tools()).tools])
        for provider, opts, api in PROVIDERS:
            with subtests.test(provider, api=opts.get("api")):
                entry = {"name": "m", "provider": provider, "target": "m", "opts": {"base_url": vendor.url, **opts}}
                async with boot([entry | {"retries": 0}]) as registry:
                    await round_the_loop(registry.get("m"), vendor, api, toolbox)
