"""Made-up replies of the Messages API."""

import json

from modelbay.testing import Canned

USAGE = {"input_tokens": 10, "output_tokens": 5}


def text(words="Hello"):
    return {"type": "text", "text": words}


def tool_use(call_id="toolu_1", name="weather", **arguments):
    return {"type": "tool_use", "id": call_id, "name": name, "input": arguments}


def thinking(words="Hmm", signature="c2ln+/=="):
    return {"type": "thinking", "thinking": words, "signature": signature}


def message(*blocks, stop="end_turn", usage=USAGE):
    head = {"id": "msg_1", "type": "message", "role": "assistant", "model": "claude-served"}
    return {**head, "content": list(blocks), "stop_reason": stop, "stop_sequence": None, "usage": dict(usage)}


def error(kind, words, **more):
    return {"type": "error", "error": {"type": kind, "message": words, **more}}


def start(index, block):
    return {"type": "content_block_start", "index": index, "content_block": block}


def delta(index, kind, **fields):
    return {"type": "content_block_delta", "index": index, "delta": {"type": kind, **fields}}


def around(*events, stop="end_turn", usage=USAGE):
    """`events`, between the ones that open and end a stream."""
    return [
        {"type": "message_start", "message": message(stop=None, usage={**usage, "output_tokens": 1})},
        {"type": "ping"},
        *events,
        {"type": "message_delta", "delta": {"stop_reason": stop}, "usage": dict(usage)},
        {"type": "message_stop"},
    ]


def events_of(whole):
    """The stream that stands for the message `whole`."""
    events = [event for index, block in enumerate(whole["content"]) for event in _block_events(index, block)]
    return around(*events, stop=whole["stop_reason"], usage=whole["usage"])


def _block_events(index, block):
    if block["type"] == "text":
        yield start(index, text(""))
        yield from (delta(index, "citations_delta", citation=cited) for cited in block.get("citations", ()))
        yield from (delta(index, "text_delta", text=piece) for piece in halves(block["text"]))
    elif block["type"] == "thinking":
        yield start(index, thinking("", ""))
        yield from (delta(index, "thinking_delta", thinking=piece) for piece in halves(block["thinking"]))
        yield delta(index, "signature_delta", signature=block["signature"])
    elif "input" in block:
        yield start(index, {**block, "input": {}})
        written = json.dumps(block["input"]) if block["input"] else ""
        yield from (delta(index, "input_json_delta", partial_json=piece) for piece in halves(written))
    else:
        yield start(index, block)
    yield {"type": "content_block_stop", "index": index}


def halves(words):
    return words[: len(words) // 2], words[len(words) // 2 :]


def streamed(events, **how):
    return Canned.events([(event["type"], event) for event in events], **how)


def answering(whole):
    """A script that gives `whole` plainly or as a stream, whichever is asked for."""
    return lambda request: streamed(events_of(whole)) if request.json.get("stream") else Canned.json(whole)
