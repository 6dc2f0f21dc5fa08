"""A conversation as turns of content blocks that alternate between user and assistant."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

from modelbay import InvalidRequestError, LlmRequest, Message, Part, Text
from modelbay.wire import Json, split_system

#: Stands for a blank tool result where the vendor refuses one.
NO_OUTPUT = "(no output)"
_MAX_CACHE_MARKS = 4


class TurnWriter(ABC):
    """Writes one request's messages. A subclass gives the vendor's form of a block and of a cache mark.

    Args:
        request: The request whose messages are to be written.
    """

    def __init__(self, request: LlmRequest) -> None:
        self.request = request

    @abstractmethod
    def add(self, part: Part, blocks: list[Json]) -> None:
        """Add to `blocks` what stands for `part`, which is never blank text."""

    @abstractmethod
    def mark_cache(self, blocks: list[Json], end: int) -> None:
        """Make the prefix that ends with `blocks[:end]` cacheable."""

    def write(self) -> tuple[list[Json], list[Json]]:
        """The content blocks of the leading system messages, and the turns, each with its `role` and `content`.

        Raises:
            InvalidRequestError: A user message is blank, or there is only system text.
        """
        leading, rest = split_system(self.request.messages)
        system: list[Json] = []
        turns: list[Json] = []
        marks: list[tuple[list[Json], int]] = []
        for message in leading:
            system += self._blocks(message.parts)
            if message.cache and system:
                marks.append((system, len(system)))
        content: list[Json] = []
        speaker = None
        for message in rest:
            if blocks := self._blocks(_tagged(message) if message.role == "system" else message.parts):
                role = "assistant" if message.role == "assistant" else "user"
                if role == speaker:
                    content += blocks
                else:
                    speaker, content = role, blocks
                    turns.append({"role": role, "content": content})
            elif message.role == "user":
                raise InvalidRequestError("a user message is blank, which this vendor refuses")
            if message.cache and content:
                marks.append((content, len(content)))
        if not turns:
            raise InvalidRequestError("this vendor needs a user message besides the system text")
        if self.request.cache:
            marks.append((content, len(content)))
        if marks:
            self._mark(marks)
        return system, turns

    def _blocks(self, parts: Sequence[Part]) -> list[Json]:
        blocks: list[Json] = []
        for part in parts:
            if type(part) is not Text or (part.text and not part.text.isspace()):
                self.add(part, blocks)
        return blocks

    def _mark(self, marks: list[tuple[list[Json], int]]) -> None:
        """Keep the first mark, whose prefix is the most widely shared, and the last ones, which save the most."""
        distinct = {(id(blocks), end): (blocks, end) for blocks, end in marks}
        first, *later = distinct.values()
        kept = [first, *later[-(_MAX_CACHE_MARKS - 1) :]]
        # Backwards, since on Bedrock a mark is a block of its own, and inserting it moves the blocks after it.
        for blocks, end in reversed(kept):
            self.mark_cache(blocks, end)


def _tagged(message: Message) -> Sequence[Part]:
    """A later system message stays in place: moving it to the top would break the cache and signed thinking."""
    return (Text(f"<system>{message.text}</system>"),) if message.text.strip() else ()
