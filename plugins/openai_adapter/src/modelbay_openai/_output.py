"""Undoes the rewrite of a schema, so that the caller gets the answer in its own."""

import re

from pydantic import JsonValue

from modelbay import InvalidOutputError, LlmResponse, OutputSchema, Text, ToolCall
from modelbay.wire import encode

from ._strict import WRAPPER, Rewrite

_WRAPPER_START = re.compile(rf'\s*\{{\s*"{WRAPPER}"\s*:\s*')


def is_answer(part: object) -> bool:
    """Whether it is text, and not the model's remarks on the way to its answer."""
    return type(part) is Text and not (part.state and part.state.data.get("phase") == "commentary")


def restore_output(response: LlmResponse, rewritten: Rewrite, *, strict: bool) -> LlmResponse:
    """`response` without the wrapper, and without the nulls that strict mode made the model write."""
    message = response.message
    answer = [part for part in message.parts if isinstance(part, Text) and is_answer(part)]
    written = "".join([part.text for part in answer])
    text = _restored(written, rewritten, strict)
    if text == written:
        return response
    others = [part for part in message.parts if part is answer[-1] or not is_answer(part)]
    parts = tuple(answer[-1].replace(text=text) if part is answer[-1] else part for part in others)
    citations = tuple(citation.replace(start=None, end=None) for citation in message.citations)
    return response.replace(message=message.replace(parts=parts, citations=citations))


def restore_arguments(response: LlmResponse, rewritten: dict[str, Rewrite]) -> LlmResponse:
    """`response` without those nulls in its calls' arguments. `rewritten` has the strict tools, by name."""
    parts = [
        part.replace(arguments=rewritten[part.name].without_added_nulls(part.arguments))
        if type(part) is ToolCall and part.name in rewritten
        else part
        for part in response.message.parts
    ]
    return response.replace(message=response.message.replace(parts=tuple(parts)))


def _restored(text: str, rewritten: Rewrite, strict: bool) -> str:
    try:
        written = OutputSchema.of(JsonValue).parse(text)
    except InvalidOutputError:  # a refusal, or an answer that was cut short
        start = _WRAPPER_START.match(text) if rewritten.wrapped else None
        return text[start.end() :] if start else text
    value = rewritten.without_added_nulls(written) if strict else written
    if rewritten.wrapped and type(value) is dict and WRAPPER in value:
        value = value[WRAPPER]
    return text if value == written else encode(value).decode()
