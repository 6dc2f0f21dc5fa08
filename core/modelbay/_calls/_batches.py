"""Any number of texts to embed, as batches that each go through the routes like a call of their own."""

import asyncio
import copy
from collections import deque

from modelbay._values import (
    AllFailedError,
    CallError,
    CapabilityError,
    ContextLengthError,
    DriftError,
    Embeddings,
    EmbedRequest,
    Usage,
)

from ._call import Call, History
from ._member import Member

BATCHES_AT_ONCE = 4
#: Few tokenizers make more tokens than this of ordinary text. A batch that proves too long all the same is halved.
_BYTES_PER_TOKEN = 3
#: With this many texts too long, the rest probably are too, and finding each costs requests.
_MAX_TOO_LONG = 20
_LISTED_INPUTS = 10


class Batches:
    """After a failure no further batch starts, and those under way are finished, since they are paid for."""

    def __init__(self, member: Member, request: EmbedRequest, call: Call) -> None:
        self._member = member
        self._call = call
        adapters = member.adapters
        able = [adapter for adapter in adapters if adapter.capabilities.embed is not False] or adapters
        # The first model that can embed decides the space, whichever members are healthy today.
        self._request = request = request if request.space else request.replace(space=able[0].space)
        profiles = [adapter.profile for adapter in able if adapter.space == request.space] or [able[0].profile]
        self._waiting = _split(
            request.texts,
            min(profile.embedding_batch_texts for profile in profiles),
            min(profile.embedding_batch_tokens for profile in profiles) * _BYTES_PER_TOKEN,
        )
        self._done: list[tuple[range, Embeddings]] = []
        self._too_long: list[int] = []
        self._length_error: CallError | None = None
        self._fatal_error: CallError | None = None

    async def run(self) -> Embeddings:
        """The vectors of all texts.

        Raises:
            CallError: It lists its `failed_inputs`, and has the others' vectors in `partial`. Its message names those
                inputs too, and its `__cause__` is the batch's own error, which does not.
        """
        if len(self._waiting) <= 1:
            await self._work()
        else:
            await self._work_side_by_side()
        self._done.sort(key=lambda done: done[0].start)
        parts = [part for _, part in self._done]
        result = Embeddings(
            data=b"".join([part.data for part in parts]),
            dimensions=parts[0].dimensions if parts else self._request.dimensions or 0,
            usage=Usage.sum_of(part.usage for part in parts),
            model=parts[0].model if parts else "",
            space=self._request.space or "",
        )
        error = self._fatal_error or self._length_error
        if error is None:
            return result
        raise self._with_inputs(copy.copy(error), result) from error

    async def _work_side_by_side(self) -> None:
        workers = [asyncio.create_task(self._work()) for _ in range(BATCHES_AT_ONCE)]
        try:
            await asyncio.gather(*workers)
        finally:
            for worker in workers:
                worker.cancel()
            await asyncio.gather(*workers, return_exceptions=True)

    async def _work(self) -> None:
        while self._waiting and self._fatal_error is None and len(self._too_long) < _MAX_TOO_LONG:
            batch = self._waiting.popleft()
            call = self._call.derive(history=History(), attempts=[])
            request = self._request.replace(texts=self._request.texts[batch.start : batch.stop])
            try:
                self._keep(batch, await self._member.run(request, call))
            except CallError as error:
                self._note_failure(batch, error)
            finally:
                self._call.attempts += call.attempts

    def _keep(self, batch: range, part: Embeddings) -> None:
        if len(part) != len(batch):
            raise DriftError(f"a wrapper gave {len(part)} vectors for {len(batch)} texts")
        if self._done and part.dimensions != self._done[0][1].dimensions:
            raise DriftError(
                f"one batch has vectors of {self._done[0][1].dimensions} dimensions and another of {part.dimensions}. "
                "Check that the members of the route serve the same model"
            )
        self._done.append((batch, part))

    def _note_failure(self, batch: range, error: CallError) -> None:
        causes = error.errors if isinstance(error, AllFailedError) else (error,)
        verdicts = [cause for cause in causes if not isinstance(cause, CapabilityError)]
        if not (verdicts and all(isinstance(cause, ContextLengthError) for cause in verdicts)):
            self._fatal_error = self._fatal_error or error
        elif len(batch) > 1:
            half = len(batch) // 2
            self._waiting.extendleft([batch[half:], batch[:half]])
        else:
            self._too_long.append(batch.start)
            self._length_error = self._length_error or verdicts[0]

    def _with_inputs(self, error: CallError, embedded: Embeddings) -> CallError:
        count = len(self._request.texts)
        have_vectors = {index for batch, _ in self._done for index in batch}
        error.failed_inputs = tuple(index for index in range(count) if index not in have_vectors)
        error.partial = embedded
        remarks = [error.message.rstrip(".")]
        if self._too_long:
            remarks.append(f"Too long: input {_listed(sorted(self._too_long))}; split it, or pass truncate=True")
        if have_vectors:
            remarks.append(
                f"Input {_listed(list(error.failed_inputs))} of {count:,} has no vector; the others' are in `partial`"
            )
        return error.reworded(". ".join(remarks))


def _split(texts: tuple[str, ...], max_texts: int, max_bytes: int) -> deque[range]:
    batches: deque[range] = deque()
    start = size = 0
    for index, text in enumerate(texts):
        text_size = len(text) if text.isascii() else len(text.encode(errors="replace"))
        if index > start and (index - start >= max_texts or size + text_size > max_bytes):
            batches.append(range(start, index))
            start, size = index, 0
        size += text_size
    if texts:
        batches.append(range(start, len(texts)))
    return batches


def _listed(indices: list[int]) -> str:
    more = f" and {len(indices) - _LISTED_INPUTS:,} more" if len(indices) > _LISTED_INPUTS else ""
    return ", ".join(map(str, indices[:_LISTED_INPUTS])) + more
