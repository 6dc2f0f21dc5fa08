"""A catalog model, as LangChain's vector stores expect one."""

from typing import Any

from langchain_core.embeddings import Embeddings

from modelbay._calls import BaseLlm
from modelbay._values import UsageError

from ._errors import host_errors


class CatalogEmbeddings(Embeddings):
    """Embeds documents and queries, each with the purpose or prefix that the model wants.

    Args:
        llm: A model, such as `registry.get("vectors")`.
        dimensions: Ask for shorter vectors.
        truncate: Cut a text that is too long for the model, and do not refuse it.
        space: The vector space that the store was built in. A model with another is refused.
        timeout: Seconds for each call.
        modelbay_tags: The `tags` of each call.

    Raises:
        UsageError: `llm` is no model. A failed call raises a `CallError` that is LangChain's `ModelError` too.
    """

    def __init__(
        self,
        llm: BaseLlm,
        *,
        dimensions: int | None = None,
        truncate: bool = False,
        space: str | None = None,
        timeout: float | None = None,
        modelbay_tags: dict[str, str] | None = None,
    ) -> None:
        if not isinstance(llm, BaseLlm):
            raise UsageError(
                f"CatalogEmbeddings takes a model, such as registry.get('vectors'), not {type(llm).__name__}"
            )
        self.llm = llm
        self._options: dict[str, Any] = {
            "dimensions": dimensions,
            "truncate": truncate,
            "space": space,
            "timeout": timeout,
            "tags": modelbay_tags,
        }

    def embed_documents(self, texts: list[str]) -> list[list[float]]:
        with host_errors():
            return self.llm.embed(texts, purpose="document", **self._options).vectors

    async def aembed_documents(self, texts: list[str]) -> list[list[float]]:
        with host_errors():
            return (await self.llm.aembed(texts, purpose="document", **self._options)).vectors

    def embed_query(self, text: str) -> list[float]:
        with host_errors():
            return self.llm.embed([text], purpose="query", **self._options)[0]

    async def aembed_query(self, text: str) -> list[float]:
        with host_errors():
            return (await self.llm.aembed([text], purpose="query", **self._options))[0]
