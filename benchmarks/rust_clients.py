"""The clients with a Rust core, behind the same methods as those in `clients`."""

# mypy: warn-return-any=false

from __future__ import annotations

import json

from clients import KEY, chat_arguments
from replies import EMBEDDING_MODEL, MODELS

TYPE_CHECKING = False  # importing `typing` would count towards the timed start
if TYPE_CHECKING:
    from typing import Any

    from clients import Arguments, Turns
    from replies import Json


class Aimux:
    """It has only blocking calls."""

    def __init__(self, wire: str, url: str) -> None:
        import aimux

        self.aimux = aimux
        self.model = (aimux.openai if wire == "openai" else aimux.google)(KEY, MODELS[wire], url)

    def prepare(self, turns: Turns, tools: list[Json]) -> Arguments:
        functions = [
            {"type": "function", "name": t["name"], "description": t["description"], "input_schema": t["parameters"]}
            for t in tools
        ]
        return {"prompt": chat_arguments(turns, [])["messages"], "options": {"tools": functions} if tools else None}

    def call(self, prepared: Arguments) -> str:
        return self.aimux.generate_text(self.model, **prepared)["text"]

    def stream(self, prepared: Arguments) -> str:
        parts = self.aimux.stream_text(self.model, **prepared)
        return "".join([part["TextDelta"]["delta"] for part in parts if "TextDelta" in part])


class LiterLlm:
    """It has only async calls."""

    def __init__(self, wire: str, url: str) -> None:
        import liter_llm
        from liter_llm import _internal_bindings

        self.client, self.types = liter_llm.create_client(KEY, base_url=url), _internal_bindings

    def prepare(self, turns: Turns, tools: list[Json]) -> Any:
        request = {"model": MODELS["openai"], **chat_arguments(turns, tools)}
        return self.types.ChatCompletionRequest.from_json(json.dumps(request))

    async def acall(self, prepared: Any) -> str:
        return str((await self.client.chat(prepared)).choices[0].message.content)

    async def astream(self, prepared: Any) -> str:
        chunks = self.client.chat_stream(prepared)
        return "".join([chunk.choices[0].delta.content or "" async for chunk in chunks if chunk.choices])

    async def aembed(self, texts: list[str]) -> tuple[int, int]:
        request = {"model": EMBEDDING_MODEL, "input": texts, "encoding_format": "base64"}
        data = (await self.client.embed(self.types.EmbeddingRequest.from_json(json.dumps(request)))).data
        vectors = [item.embedding for item in data]
        return len(vectors), len(vectors[-1])


class TensorZero:
    """Its gateway, embedded in the process."""

    config_file = "tensorzero.toml"

    def __init__(self, wire: str, url: str) -> None:
        import tensorzero

        self.tensorzero = tensorzero
        self.gateways: dict[str, Any] = {}
        with open(self.config_file, "w") as file:
            file.write(
                "[gateway]\nobservability.enabled = false\ndisable_pseudonymous_usage_analytics = true\n"
                '[models.fast]\nrouting = ["only"]\n[models.fast.providers.only]\ntype = "openai"\n'
                f'model_name = "{MODELS[wire]}"\napi_base = "{url}"\napi_key_location = "none"\n'
            )

    def gateway(self, kind: str, **how: bool) -> Any:
        """Each is made on first use, so that a cold start pays for one only."""
        if kind not in self.gateways:
            self.gateways[kind] = getattr(self.tensorzero, kind).build_embedded(config_file=self.config_file, **how)
        return self.gateways[kind]

    def serve_http(self) -> str:
        """Start its HTTP gateway on a free loopback port, and return the base URL. The wheel has no command for it."""
        stores = {"clickhouse_url": None, "postgres_url": None, "valkey_url": None}
        self.server = self.tensorzero._start_http_gateway(config_file=self.config_file, async_setup=False, **stores)
        return self.server.base_url

    def prepare(self, turns: Turns, tools: list[Json]) -> Arguments:
        arguments = {"model_name": "fast", "input": chat_arguments(turns, [])}
        return arguments | ({"additional_tools": [tool | {"strict": False} for tool in tools]} if tools else {})

    def call(self, prepared: Arguments) -> str:
        return self.gateway("TensorZeroGateway").inference(**prepared).content[0].text

    async def acall(self, prepared: Arguments) -> str:
        return (await self.gateway("AsyncTensorZeroGateway", async_setup=False).inference(**prepared)).content[0].text

    def stream(self, prepared: Arguments) -> str:
        chunks = self.gateway("TensorZeroGateway").inference(**prepared, stream=True)
        return "".join([piece.text for chunk in chunks for piece in chunk.content])

    async def astream(self, prepared: Arguments) -> str:
        chunks = await self.gateway("AsyncTensorZeroGateway", async_setup=False).inference(**prepared, stream=True)
        return "".join([piece.text async for chunk in chunks for piece in chunk.content])
