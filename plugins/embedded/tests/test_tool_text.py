"""Tool calls that the engine leaves in the text, fed in made-up chunks: no small model writes these on demand."""

from types import SimpleNamespace

import pytest

import modelbay
from modelbay import FinishReason, Reply
from modelbay_embedded._reader import Reader

CALL = '<tool_call>\n{"name": "f", "arguments": {"a": "</tool_call>"}}\n</tool_call>'


def read(text, size, reason="stop"):
    reader = Reader(Reply("model", "embedded"), find_calls=True)
    pieces = [(text[start : start + size], None) for start in range(0, len(text), size)]
    for content, finish_reason in [*pieces, (None, reason)]:
        delta = SimpleNamespace(content=content, reasoning_content=None, tool_calls=None)
        reader.feed(SimpleNamespace(usage=None, choices=[SimpleNamespace(delta=delta, finish_reason=finish_reason)]))
    return reader.finish()


@pytest.mark.parametrize("size", [1, 2, 3, 7, 1000])
@pytest.mark.parametrize(
    ("written", "text", "calls"),
    [
        (CALL, "", 1),
        (f"1 << 2 <{CALL}\n{CALL} done", "1 << 2 < done", 2),
        ("a <tool> b <tool_", "a <tool> b <tool_", 0),
    ],
)
def test_however_the_text_is_split(written, text, calls, size):
    response = read(written, size)
    assert response.text == text
    assert [(call.name, call.arguments) for call in response.tool_calls] == [("f", {"a": "</tool_call>"})] * calls


@pytest.mark.parametrize(
    "body", ['{"name": "f"', "[]", '{"name": 1, "arguments": {}}', '{"name": "f", "arguments": [1]}']
)
def test_a_broken_call_is_an_error(body):
    with pytest.raises(modelbay.InvalidToolCallError):
        read(f"<tool_call>{body}</tool_call>", 5)


def test_a_call_that_the_token_limit_cut_is_neither_run_nor_shown():
    response = read(f"Wait. {CALL[:30]}", 5, "length")
    assert (response.text, response.tool_calls, response.finish_reason) == ("Wait. ", (), FinishReason.MAX_TOKENS)
