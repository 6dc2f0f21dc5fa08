"""An embedding model on ONNX Runtime. All of this blocks, and importing it needs the `onnx` extra."""

import json
import weakref
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from tokenizers import Tokenizer, Truncation

from modelbay import (
    CapabilityError,
    ContextLengthError,
    Embeddings,
    EmbedRequest,
    InvalidRequestError,
    ServerError,
    UnavailableError,
    Usage,
)

from ._files import ONNX_WEIGHTS
from ._native import ActiveThreads, NativeLock, default_variable, one_line
from ._options import Pooling

#: Tokens in one run, padding included. It bounds both memory and the time until a cancelled call stops.
_TOKENS_AT_ONCE = 1024
_FATAL_ONLY = 4


class Encoder:
    """One model in memory. It serves calls from any number of threads, one run at a time."""

    def __init__(self, folder: Path, pooling: Pooling) -> None:
        self._pooling = pooling
        self._running = NativeLock()
        self._active = ActiveThreads()
        weakref.finalize(self, self._active.close)
        try:
            with self._active.enter():
                self._load(folder)
        except Exception as error:
            raise UnavailableError(f"ONNX Runtime cannot load {folder}: {one_line(error)}") from None

    def _load(self, folder: Path) -> None:
        config = json.loads((folder / "config.json").read_bytes())
        tokenizer_config = json.loads((folder / "tokenizer_config.json").read_bytes())
        positions = config["max_position_embeddings"]
        self._max_tokens = int(min(positions, tokenizer_config.get("model_max_length", positions)))
        self._dimensions: int = config["hidden_size"]
        self._tokenizer = Tokenizer.from_file(folder / "tokenizer.json").compile()
        # Without this, ONNX Runtime stores an id for the machine and reports its use to Microsoft.
        with default_variable("ORT_DISABLE_TELEMETRY", "1"):
            import onnxruntime

            options = onnxruntime.SessionOptions()
            options.log_severity_level = _FATAL_ONLY
            # Idle workers would otherwise spin, on cores that the application needs.
            options.add_session_config_entry("session.intra_op.allow_spinning", "0")
            self._session = onnxruntime.InferenceSession(
                folder / ONNX_WEIGHTS, options, providers=["CPUExecutionProvider"]
            )
        self._inputs = [node.name for node in self._session.get_inputs()]
        self._output = self._session.get_outputs()[0].name
        if len(self._session.get_outputs()[0].shape) != 3:
            raise ValueError("its first output is not a vector for each token, so it is no embedding model")

    def embed(self, request: EmbedRequest, is_abandoned: Callable[[], bool]) -> Embeddings:
        """Vectors of length 1. It stops with an error soon after `is_abandoned` turns true."""
        if request.dimensions not in (None, self._dimensions):
            raise CapabilityError(f"this model's vectors have {self._dimensions} dimensions; leave `dimensions` out")
        with self._active.enter():
            texts = [self._tokens(text, request.truncate) for text in request.texts]
            vectors = np.empty((len(texts), self._dimensions), "<f4")
            for rows in _runs(texts):
                with self._running:
                    self._active.check_open()
                    if is_abandoned():
                        raise UnavailableError("the call has ended")
                    vectors[rows] = self._run([texts[row] for row in rows])
        return Embeddings(vectors.tobytes(), self._dimensions, Usage(sum(map(len, texts)), 0))

    def _tokens(self, text: str, truncate: bool) -> list[int]:
        try:
            # Both are always given, since a tokenizer's file may ask for a silent cut of its own.
            truncation = Truncation(self._max_tokens) if truncate else None
            tokens = self._tokenizer.encode(text, padding=None, truncation=truncation).ids
        except (TypeError, ValueError):
            raise InvalidRequestError("a text is no valid Unicode; decode it again, without lone surrogates") from None
        if len(tokens) > self._max_tokens:
            raise ContextLengthError(f"a text has {len(tokens):,} tokens, and the model takes {self._max_tokens:,}")
        return tokens

    def _run(self, texts: Sequence[list[int]]) -> NDArray[Any]:
        ids = np.zeros((len(texts), max(map(len, texts))), np.int64)
        mask = np.zeros_like(ids)
        for row, tokens in enumerate(texts):
            ids[row, : len(tokens)] = tokens
            mask[row, : len(tokens)] = 1
        inputs = {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}
        try:
            [states] = self._session.run([self._output], {name: inputs[name] for name in self._inputs})
        except Exception as error:
            raise ServerError(f"ONNX Runtime failed: {one_line(error)}") from None
        # A sum has the direction of the mean.
        pooled = states[:, 0] if self._pooling == "cls" else states.sum(axis=1, where=mask[:, :, None] == 1)
        normalised: NDArray[Any] = pooled / np.linalg.norm(pooled, axis=1, keepdims=True)
        return normalised


def _runs(texts: Sequence[list[int]]) -> Iterator[list[int]]:
    """The texts' positions, in groups of similar length, so that little work goes into padding."""
    longest_first = sorted(range(len(texts)), key=lambda row: -len(texts[row]))
    start = 0
    while start < len(texts):
        count = max(1, _TOKENS_AT_ONCE // max(1, len(texts[longest_first[start]])))
        yield longest_first[start : start + count]
        start += count
