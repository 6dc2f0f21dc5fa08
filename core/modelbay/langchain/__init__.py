"""Catalog models for LangChain and LangGraph."""

try:
    import langchain_core  # noqa: F401
except ModuleNotFoundError as error:
    if error.name != "langchain_core":
        raise
    raise ModuleNotFoundError(
        "modelbay.langchain needs langchain-core; install modelbay with its `langchain` extra, "
        "as in: pip install '.[langchain]'",
        name="langchain_core",
    ) from None

from ._chat_model import CatalogChatModel
from ._embeddings import CatalogEmbeddings
from ._errors import FALLBACK_ERRORS

__all__ = ["FALLBACK_ERRORS", "CatalogChatModel", "CatalogEmbeddings"]
