"""The adapter for embedding models."""

import threading
from importlib.util import find_spec
from typing import TYPE_CHECKING

from modelbay import BaseLlm, Call, Capabilities, Embeddings, EmbedRequest
from modelbay.wire import in_thread

from ._files import ONNX, locate
from ._native import SharedLoad
from ._options import EmbeddedOptions, Pooling

if TYPE_CHECKING:
    from ._encoder import Encoder

#: An ONNX build does not say how its model was trained to pool, and a wrong guess gives poor vectors without an error.
_KNOWN_POOLING: dict[str, Pooling] = {"all-minilm-l6-v2": "mean"}


def pooling_of(target: str, options: EmbeddedOptions) -> Pooling | None:
    """`None` means that the entry is a chat model."""
    return options.pooling or _KNOWN_POOLING.get(target.rstrip("/").rpartition("/")[2].lower())


class Embedder(BaseLlm):
    """An embedding model in this process. Its first call downloads it, if need be, and loads it."""

    def __init__(self, model: str, options: EmbeddedOptions, pooling: Pooling) -> None:
        super().__init__(model)
        missing = [name for name in ("numpy", "onnxruntime", "tokenizers") if not find_spec(name)]
        if missing:
            raise ValueError(
                f"an embedding model needs {' and '.join(missing)}; install modelbay-embedded with its `onnx` extra, "
                'as in: pip install "./plugins/embedded[onnx]"'
            )
        if options.chat_template:
            raise ValueError("an embedding model has no `chat_template`; leave it out")
        self.options = options
        self._files = files = locate(model, options, ONNX)

        def load() -> "Encoder":
            from ._encoder import Encoder

            return Encoder(files.fetch(), pooling)

        self._encoder = SharedLoad(load)

    @property
    def base_model(self) -> str:
        """With the revision, since another one may be another vector space."""
        return self.model if self.options.revision == "main" else f"{self.model}@{self.options.revision}"

    def known_capabilities(self) -> Capabilities:
        return Capabilities(embed=True, rerank=False, count_tokens=False, live=False)

    async def warm_up(self) -> None:
        await self._encoder.warm_up()

    async def embed_batch(self, request: EmbedRequest, call: Call) -> Embeddings:
        encoder = await self._encoder.result()
        abandoned = threading.Event()
        try:
            return await in_thread(lambda: encoder.embed(request, abandoned.is_set))
        finally:
            abandoned.set()

    async def probe(self) -> str:
        return await in_thread(self._files.probe)

    def close(self) -> None:
        """Free the model's memory, once the calls that are under way have ended."""
        self._encoder.forget()
