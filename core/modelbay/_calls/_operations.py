"""Every operation, by the `operation` of its requests."""

from collections.abc import Mapping
from typing import Any

from ._embedding import Embedding
from ._generation import Generation
from ._operation import Operation
from ._reranking import Reranking
from ._token_counting import TokenCounting

OPERATIONS: Mapping[str, Operation[Any, Any]] = {
    "generate": Generation(),
    "embed": Embedding(),
    "rerank": Reranking(),
    "count_tokens": TokenCounting(),
}
