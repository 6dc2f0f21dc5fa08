"""Models as ADK, LangChain and pydantic-ai call them, behind the same methods as those in `clients`."""

# mypy: warn-return-any=false

from __future__ import annotations

import os
from collections.abc import AsyncIterator
from typing import TYPE_CHECKING, Any

from clients import KEY, GoogleGenai, LangChain, Modelbay, PydanticAi
from replies import MODELS

if TYPE_CHECKING:
    from clients import Arguments, Turns
    from replies import Json


class AdkOwn:
    """ADK's own adapter for each wire: `Gemini`, and `LiteLlm` for the rest."""

    llm: Any

    def __init__(self, wire: str, url: str) -> None:
        if wire == "gemini":
            from google.adk.models import Gemini

            os.environ["GOOGLE_API_KEY"] = KEY
            self.llm = Gemini(model=MODELS[wire], base_url=url)
        else:
            from google.adk.models.lite_llm import LiteLlm

            self.llm = LiteLlm(model=f"openai/{MODELS[wire]}", api_base=url, api_key=KEY)

    def prepare(self, turns: Turns, tools: list[Json]) -> Arguments:
        return GoogleGenai.prepare(turns, tools)

    def responses(self, prepared: Arguments, stream: bool) -> AsyncIterator[Any]:
        from google.adk.models.llm_request import LlmRequest

        config = prepared["config"].model_copy()
        request = LlmRequest(model=self.llm.model, contents=list(prepared["contents"]), config=config)
        return self.llm.generate_content_async(request, stream=stream)

    async def acall(self, prepared: Arguments) -> str:
        return "".join([response.content.parts[0].text async for response in self.responses(prepared, False)])

    async def astream(self, prepared: Arguments) -> str:
        return "".join([r.content.parts[0].text async for r in self.responses(prepared, True) if r.partial])


class AdkBridge(AdkOwn):
    def __init__(self, wire: str, url: str) -> None:
        from google.adk.models import LLMRegistry

        import modelbay.adk

        modelbay.adk.install(Modelbay(wire, url).registry)
        self.llm = LLMRegistry.new_llm("default")


class LangChainBridge(LangChain):
    def __init__(self, wire: str, url: str) -> None:
        from modelbay.langchain import CatalogChatModel

        self.model = CatalogChatModel(Modelbay(wire, url).registry.get("default"))


class PydanticAiBridge(PydanticAi):
    def __init__(self, wire: str, url: str) -> None:
        from modelbay.pydantic_ai import CatalogModel

        super().__init__(wire, url)
        model = CatalogModel(Modelbay(wire, url).registry.get("default"))
        self.models = dict.fromkeys(("call", "stream", "async"), model)
