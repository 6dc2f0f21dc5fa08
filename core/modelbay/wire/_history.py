"""Fits a conversation, which may have begun elsewhere, to one endpoint."""

import re
from collections.abc import Callable, Sequence
from hashlib import blake2s

from modelbay._calls import Call
from modelbay._values import InvalidRequestError, Message, Opaque, Part, Reasoning, Text, ToolCall, ToolResult

TakesBack = Callable[[Reasoning], bool]


def fit_history(
    messages: Sequence[Message], origin: str, valid_id: re.Pattern[str], call: Call, takes_back: TakesBack | None = None
) -> Sequence[Message]:
    """The messages as this endpoint can take them. The caller's own are unchanged.

    - Reasoning, signatures and opaque items from another origin are left out, and noted on the call.
      So is other reasoning that `takes_back` refuses.
    - Call ids are unique and match `valid_id`. A rewritten id is the same in every later request.
    - Each turn's results follow it as one tool message, in the order of its calls, with their tools' names.
    """
    for index, message in enumerate(messages):
        if message.plain_text is None and any(type(part) is not Text or part.state for part in message.parts):
            return [*messages[:index], *_Fitter(origin, valid_id, call, takes_back).fit(messages[index:])]
    return messages


def split_system(messages: Sequence[Message]) -> tuple[Sequence[Message], Sequence[Message]]:
    """The leading system messages, and the rest."""
    count = next((index for index, message in enumerate(messages) if message.role != "system"), len(messages))
    return messages[:count], messages[count:]


class _Fitter:
    def __init__(self, origin: str, valid_id: re.Pattern[str], call: Call, takes_back: TakesBack | None) -> None:
        self._takes_back = takes_back
        self._origin = origin
        self._valid_id = valid_id
        self._call = call
        self._used_ids: set[str] = set()
        #: The calls of the last turn: the id as stored, and the call as sent.
        self._open: list[tuple[str, ToolCall]] = []

    def fit(self, messages: Sequence[Message]) -> list[Message]:
        fitted: list[Message] = []
        answers: list[Message] = []
        for message in messages:
            if message.role == "tool":
                answers.append(message)
                continue
            if answers or self._open:
                fitted.append(self._results(answers))
                answers = []
            if message.plain_text is not None or (not message.parts and message.role != "assistant"):
                fitted.append(message)
            elif parts := tuple([part for part in map(self._part, message.parts) if part is not None]):
                fitted.append(message if parts == message.parts else Message(message.role, parts, message.cache))
        if answers or self._open:
            fitted.append(self._results(answers))
        return fitted

    def _part(self, part: Part) -> Part | None:
        assert not isinstance(part, ToolResult)
        if part.state is not None and part.state.origin != self._origin:
            self._call.note(f"reasoning and signatures from {part.state.origin} were left out of the request")
            if isinstance(part, Reasoning | Opaque) or (isinstance(part, Text) and not part.text):
                return None
            part = part.replace(state=None)
        if isinstance(part, Reasoning) and self._takes_back and not self._takes_back(part):
            self._call.note("reasoning that this model would refuse was left out of the request")
            return None
        if isinstance(part, ToolCall):
            stored_id, sent_id = part.id, self._unique_id(part.id)
            if sent_id != stored_id:
                part = part.replace(id=sent_id)
            self._open.append((stored_id, part))
        return part

    def _unique_id(self, stored: str) -> str:
        sent, salt = stored, len(self._used_ids)
        if not self._valid_id.fullmatch(sent):
            sent = _derived_id(stored, salt)
        while sent in self._used_ids:
            sent = _derived_id(stored, salt)
            salt += 1
        self._used_ids.add(sent)
        return sent

    def _results(self, answers: list[Message]) -> Message:
        by_id: dict[str, list[ToolResult]] = {}
        for message in answers:
            for part in message.parts:
                assert isinstance(part, ToolResult)
                by_id.setdefault(part.call_id, []).append(part)
        results = []
        for stored_id, call in self._open:
            if not by_id.get(stored_id):
                raise InvalidRequestError(
                    f"the call {stored_id!r} to {call.name!r} has no result; add a tool message right after its turn"
                )
            result = by_id[stored_id].pop(0)
            if result.call_id != call.id or result.name != call.name:
                result = ToolResult(call.id, result.content, result.is_error, result.media, call.name)
            results.append(result)
        self._open = []
        for stored_id, orphans in by_id.items():
            if orphans:
                raise InvalidRequestError(
                    f"the tool result for {stored_id!r} answers no open call of the turn before it"
                )
        return Message("tool", tuple(results), any(message.cache for message in answers))


def _derived_id(stored: str, salt: int) -> str:
    """Nine letters and digits, which suit every known vendor."""
    return blake2s(f"{salt}:{stored}".encode()).hexdigest()[:9]
