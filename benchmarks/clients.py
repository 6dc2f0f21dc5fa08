"""Each library behind the same few methods, used as its own documentation shows.

`prepare` turns a conversation into the library's own objects, outside the timing. `call` and `acall` give the
answer's text; `stream` and `astream` read every event and give the text. `aembed` gives the count of vectors and
their length. A library lacks the methods that it cannot do.
"""

# The peers' objects are Any, and so is the text that they give. The worker checks every answer.
# mypy: warn-return-any=false

from __future__ import annotations

import json
import os

from replies import EMBEDDING_MODEL, MODELS

TYPE_CHECKING = False  # importing `typing` would count towards the timed start
if TYPE_CHECKING:
    from collections.abc import Callable
    from contextlib import AbstractAsyncContextManager
    from typing import Any, Protocol

    from aiohttp import ClientResponse, ClientSession
    from replies import Json

    #: The role and the text of each message.
    Turns = list[tuple[str, str]]
    #: Keyword arguments, holding a library's own objects.
    Arguments = dict[str, Any]

    class Client(Protocol):
        """What every library can do."""

        def prepare(self, turns: Turns, tools: list[Json]) -> Any: ...

        async def acall(self, prepared: Any) -> str: ...


KEY = "benchmark-key"


def chat_arguments(turns: Turns, tools: list[Json]) -> Json:
    arguments: Json = {"messages": [{"role": role, "content": text} for role, text in turns]}
    if tools:
        arguments["tools"] = [{"type": "function", "function": tool} for tool in tools]
    return arguments


def gemini_contents(turns: Turns) -> list[Json]:
    return [{"role": "user" if role == "user" else "model", "parts": [{"text": text}]} for role, text in turns]


def catalog_entry(wire: str, url: str) -> Json:
    provider = "openai" if wire == "responses" else wire
    opts = {"base_url": url, "api_key": "env:BENCHMARK_KEY"}
    opts |= {"openai": {"api": "chat"}, "bedrock": {"region": "us-east-1"}}.get(wire, {})
    return {"name": "fast", "provider": provider, "target": MODELS[wire], "opts": opts}


class Modelbay:
    """From a catalog, through an alias, with default settings."""

    def __init__(self, wire: str, url: str) -> None:
        import modelbay

        self.modelbay = modelbay
        os.environ["BENCHMARK_KEY"] = KEY
        with open("catalog.yaml", "w") as file:
            entry = catalog_entry(wire, url)
            vectors = entry | {"name": "vectors", "target": EMBEDDING_MODEL}
            json.dump([entry, vectors, {"name": "default", "alias": "fast"}], file)
        self.registry = modelbay.load("catalog.yaml")

    def prepare(self, turns: Turns, tools: list[Json]) -> Arguments:
        messages = [getattr(self.modelbay.Message, role)(text) for role, text in turns]
        return {"prompt": messages, "tools": [self.modelbay.Tool(**tool) for tool in tools]}

    def call(self, prepared: Arguments) -> str:
        return self.registry.get("default").generate(**prepared).text

    async def acall(self, prepared: Arguments) -> str:
        return (await self.registry.get("default").agenerate(**prepared)).text

    def stream(self, prepared: Arguments) -> str:
        events, delta = self.registry.get("default").stream(**prepared), self.modelbay.TextDelta
        return "".join([event.text for event in events if isinstance(event, delta)])

    async def astream(self, prepared: Arguments) -> str:
        events, delta = self.registry.get("default").astream(**prepared), self.modelbay.TextDelta
        return "".join([event.text async for event in events if isinstance(event, delta)])

    async def aembed(self, texts: list[str]) -> tuple[int, int]:
        vectors = await self.registry.get("vectors").aembed(texts)
        return len(vectors), vectors.dimensions


class Floor:
    """Bare aiohttp, with pydantic validating replies into TypedDicts. No retries, timeouts or drift checks."""

    def __init__(self, wire: str, url: str) -> None:
        import aiohttp
        from pydantic import TypeAdapter
        from pydantic_core import to_json
        from typing_extensions import TypedDict

        def shape(**fields: object) -> Any:
            return TypedDict("Shape", fields, total=False)  # type: ignore[operator]

        def many(item: Any) -> Any:
            return list[item]

        self.aiohttp, self.to_json, self.wire = aiohttp, to_json, wire
        self.session: ClientSession | None = None
        if wire == "openai":
            message = shape(content=str | None)
            choice = shape(message=message, delta=message, finish_reason=str | None)
            reply = shape(choices=many(choice), usage=shape(prompt_tokens=int, completion_tokens=int) | None)
            self.plain_url = self.stream_url = f"{url}/chat/completions"
        else:
            candidate = shape(content=shape(parts=many(shape(text=str))), finishReason=str)
            usage = shape(promptTokenCount=int, candidatesTokenCount=int)
            reply = shape(candidates=many(candidate), usageMetadata=usage)
            model = f"{url}/v1/models/{MODELS[wire]}"
            self.plain_url, self.stream_url = f"{model}:generateContent", f"{model}:streamGenerateContent?alt=sse"
        self.validate = TypeAdapter(reply).validate_json

    def prepare(self, turns: Turns, tools: list[Json]) -> Arguments:
        if self.wire == "openai":
            return {"model": MODELS["openai"], **chat_arguments(turns, tools)}
        return {"contents": gemini_contents(turns), **({"tools": [{"functionDeclarations": tools}]} if tools else {})}

    def post(self, url: str, body: Json) -> AbstractAsyncContextManager[ClientResponse]:
        if self.session is None:
            self.session = self.aiohttp.ClientSession(connector=self.aiohttp.TCPConnector(limit=0))
        headers = {"authorization": f"Bearer {KEY}", "content-type": "application/json"}
        return self.session.post(url, data=self.to_json(body), headers=headers)

    def text(self, data: bytes, key: str) -> str:
        reply = self.validate(data)
        if self.wire == "gemini":
            return reply["candidates"][0]["content"]["parts"][0]["text"]
        return (reply["choices"] and reply["choices"][0][key].get("content")) or ""

    async def acall(self, prepared: Arguments) -> str:
        async with self.post(self.plain_url, prepared) as response:
            return self.text(await response.read(), "message")

    async def astream(self, prepared: Arguments) -> str:
        pieces: list[str] = []
        rest = b""
        async with self.post(self.stream_url, {**prepared, "stream": True}) as response:
            async for chunk in response.content.iter_any():
                *events, rest = (rest + chunk).split(b"\n\n")
                pieces += [self.text(event[6:], "delta") for event in events if event != b"data: [DONE]"]
        return "".join(pieces)


class AsyncChat:
    """For libraries with the interface of Chat Completions. Subclasses set `acreate`."""

    model: str
    acreate: Callable[..., Any]
    usage: Json = {"stream_options": {"include_usage": True}}

    def prepare(self, turns: Turns, tools: list[Json]) -> Arguments:
        return {"model": self.model, **chat_arguments(turns, tools)}

    async def acall(self, prepared: Arguments) -> str:
        return (await self.acreate(**prepared)).choices[0].message.content

    async def astream(self, prepared: Arguments) -> str:
        chunks = await self.acreate(**prepared, stream=True, **self.usage)
        return "".join([chunk.choices[0].delta.content or "" async for chunk in chunks if chunk.choices])


class Chat(AsyncChat):
    """The same, with a blocking `create` too."""

    create: Callable[..., Any]

    def call(self, prepared: Arguments) -> str:
        return self.create(**prepared).choices[0].message.content

    def stream(self, prepared: Arguments) -> str:
        chunks = self.create(**prepared, stream=True, **self.usage)
        return "".join([chunk.choices[0].delta.content or "" for chunk in chunks if chunk.choices])


class OpenAi(Chat):
    def __init__(self, wire: str, url: str) -> None:
        self.model, self.url = MODELS[wire], url
        # Each client is made on first use, so that a cold start pays for one only.
        self.create, self.acreate = self.first_create, self.first_acreate

    def first_create(self, **arguments: Any) -> Any:
        from openai import OpenAI

        self.create = OpenAI(api_key=KEY, base_url=self.url).chat.completions.create
        return self.create(**arguments)

    def first_acreate(self, **arguments: Any) -> Any:
        from openai import AsyncOpenAI

        self.acreate = AsyncOpenAI(api_key=KEY, base_url=self.url).chat.completions.create
        return self.acreate(**arguments)


class OpenAiOnAiohttp(AsyncChat):
    def __init__(self, wire: str, url: str) -> None:
        from openai import AsyncOpenAI, DefaultAioHttpClient

        self.model = MODELS[wire]
        self.client: Any = AsyncOpenAI(api_key=KEY, base_url=url, http_client=DefaultAioHttpClient())
        self.acreate = self.client.chat.completions.create

    async def aembed(self, texts: list[str]) -> tuple[int, int]:
        data = (await self.client.embeddings.create(model=EMBEDDING_MODEL, input=texts)).data
        return len(data), len(data[-1].embedding)


class LiteLlm(Chat):
    def __init__(self, wire: str, url: str) -> None:
        from litellm import Router

        self.model = "fast"
        parameters = {"model": f"{wire}/{MODELS[wire]}", "api_base": url, "api_key": KEY}
        router = Router(model_list=[{"model_name": "fast", "litellm_params": parameters}])
        self.create, self.acreate = router.completion, router.acompletion


class AnyLlm(Chat):
    def __init__(self, wire: str, url: str) -> None:
        from any_llm import AnyLLM

        self.model = MODELS[wire]
        if wire == "gemini":
            self.usage = {}
        # One instance each, since its blocking calls run on another event loop.
        self.make: Callable[[], Any] = lambda: AnyLLM.create(wire, api_key=KEY, api_base=url)
        self.create, self.acreate = self.first_create, self.first_acreate

    def first_create(self, **arguments: Any) -> Any:
        self.create = self.make().completion
        return self.create(**arguments)

    def first_acreate(self, **arguments: Any) -> Any:
        self.acreate = self.make().acompletion
        return self.acreate(**arguments)


class GoogleGenai:
    def __init__(self, wire: str, url: str) -> None:
        from google.genai import Client

        self.client: Any = Client(api_key=KEY, http_options={"base_url": url})

    @staticmethod
    def prepare(turns: Turns, tools: list[Json]) -> Arguments:
        from google.genai import types

        declarations = [
            types.FunctionDeclaration(
                name=t["name"], description=t["description"], parameters_json_schema=t["parameters"]
            )
            for t in tools
        ]
        config = types.GenerateContentConfig(
            tools=[types.Tool(function_declarations=declarations)] if tools else None,
            automatic_function_calling=types.AutomaticFunctionCallingConfig(disable=True),
        )
        contents = [types.Content(**content) for content in gemini_contents(turns)]
        return {"model": MODELS["gemini"], "contents": contents, "config": config}

    def call(self, prepared: Arguments) -> str:
        return self.client.models.generate_content(**prepared).text

    async def acall(self, prepared: Arguments) -> str:
        return (await self.client.aio.models.generate_content(**prepared)).text

    def stream(self, prepared: Arguments) -> str:
        return "".join([chunk.text for chunk in self.client.models.generate_content_stream(**prepared)])

    async def astream(self, prepared: Arguments) -> str:
        return "".join([chunk.text async for chunk in await self.client.aio.models.generate_content_stream(**prepared)])


class PydanticAi:
    """Its direct model interface, which is lighter than an `Agent`."""

    def __init__(self, wire: str, url: str) -> None:
        from pydantic_ai import direct, messages

        self.direct: Any = direct
        self.messages: Any = messages
        self.wire, self.url = wire, url
        self.models: dict[str, Any] = {}

    def model(self, use: str) -> Any:
        """One for each use, since its blocking interfaces run on other event loops."""
        if use not in self.models and self.wire == "openai":
            from pydantic_ai.models.openai import OpenAIChatModel
            from pydantic_ai.providers.openai import OpenAIProvider

            self.models[use] = OpenAIChatModel(
                MODELS["openai"], provider=OpenAIProvider(api_key=KEY, base_url=self.url)
            )
        elif use not in self.models:
            from pydantic_ai.models.google import GoogleModel
            from pydantic_ai.providers.google import GoogleProvider

            self.models[use] = GoogleModel(MODELS["gemini"], provider=GoogleProvider(api_key=KEY, base_url=self.url))
        return self.models[use]

    def prepare(self, turns: Turns, tools: list[Json]) -> Arguments:
        from pydantic_ai.models import ModelRequestParameters
        from pydantic_ai.tools import ToolDefinition

        m = self.messages
        history = [
            m.ModelRequest([m.UserPromptPart(text)]) if role == "user" else m.ModelResponse([m.TextPart(text)])
            for role, text in turns
        ]
        definitions = [
            ToolDefinition(name=t["name"], description=t["description"], parameters_json_schema=t["parameters"])
            for t in tools
        ]
        return {"messages": history, "model_request_parameters": ModelRequestParameters(function_tools=definitions)}

    def piece(self, event: Any) -> str:
        if isinstance(event, self.messages.PartDeltaEvent):
            return event.delta.content_delta
        return event.part.content if isinstance(event, self.messages.PartStartEvent) else ""

    def call(self, prepared: Arguments) -> str:
        return self.direct.model_request_sync(self.model("call"), **prepared).text

    async def acall(self, prepared: Arguments) -> str:
        return (await self.direct.model_request(self.model("async"), **prepared)).text

    def stream(self, prepared: Arguments) -> str:
        with self.direct.model_request_stream_sync(self.model("stream"), **prepared) as events:
            return "".join([self.piece(event) for event in events])

    async def astream(self, prepared: Arguments) -> str:
        async with self.direct.model_request_stream(self.model("async"), **prepared) as events:
            return "".join([self.piece(event) async for event in events])


class LangChain:
    model: Any

    def __init__(self, wire: str, url: str) -> None:
        if wire == "openai":
            from langchain_openai import ChatOpenAI

            options: Arguments = {"api_key": KEY, "base_url": url, "stream_usage": True}
            self.model = ChatOpenAI(model=MODELS[wire], **options)
        else:
            from langchain_google_genai import ChatGoogleGenerativeAI

            self.model = ChatGoogleGenerativeAI(model=MODELS[wire], google_api_key=KEY, base_url=url)

    def prepare(self, turns: Turns, tools: list[Json]) -> Arguments:
        from langchain_core.messages import AIMessage, HumanMessage

        messages = [(HumanMessage if role == "user" else AIMessage)(text) for role, text in turns]
        model = self.model.bind_tools(chat_arguments(turns, tools)["tools"]) if tools else self.model
        return {"model": model, "messages": messages}

    def call(self, prepared: Arguments) -> str:
        return prepared["model"].invoke(prepared["messages"]).text

    async def acall(self, prepared: Arguments) -> str:
        return (await prepared["model"].ainvoke(prepared["messages"])).text

    def stream(self, prepared: Arguments) -> str:
        return "".join([chunk.text for chunk in prepared["model"].stream(prepared["messages"])])

    async def astream(self, prepared: Arguments) -> str:
        return "".join([chunk.text async for chunk in prepared["model"].astream(prepared["messages"])])
