"""Made-up replies of the Converse API, and a writer of AWS's event frames."""

import json
import struct
from zlib import crc32

from modelbay.testing import Canned

from .anthropic_replies import halves

USAGE = {"inputTokens": 10, "outputTokens": 5, "totalTokens": 15}


def text(words="Hello"):
    return {"text": words}


def tool_use(call_id="tooluse_1", name="weather", **arguments):
    return {"toolUse": {"toolUseId": call_id, "name": name, "input": arguments}}


def reasoning(words="Hmm", signature="c2ln+/=="):
    return {"reasoningContent": {"reasoningText": {"text": words} | ({"signature": signature} if signature else {})}}


def reply(*blocks, stop="end_turn", usage=USAGE):
    output = {"message": {"role": "assistant", "content": list(blocks)}}
    return {"output": output, "stopReason": stop, "usage": dict(usage), "metrics": {"latencyMs": 7}}


def start(index, **fields):
    return "contentBlockStart", {"contentBlockIndex": index, "start": fields}


def delta(index, **fields):
    return "contentBlockDelta", {"contentBlockIndex": index, "delta": fields, "p": "abc"}


def around(*events, stop="end_turn", usage=USAGE):
    """`events`, between the ones that open and end a stream."""
    return [
        ("messageStart", {"role": "assistant"}),
        *events,
        ("messageStop", {"stopReason": stop}),
        ("metadata", {"usage": dict(usage), "metrics": {"latencyMs": 7}}),
    ]


def events_of(whole):
    """The stream that stands for the reply `whole`."""
    blocks = whole["output"]["message"]["content"]
    events = [event for index, block in enumerate(blocks) for event in _block_events(index, block)]
    return around(*events, stop=whole["stopReason"], usage=whole["usage"])


def _block_events(index, block):
    ((kind, held),) = block.items()
    if kind == "text":
        yield from (delta(index, text=piece) for piece in halves(held))
    elif kind == "toolUse":
        yield start(index, toolUse={key: value for key, value in held.items() if key != "input"})
        if held["input"]:
            yield from (delta(index, toolUse={"input": piece}) for piece in halves(json.dumps(held["input"])))
    elif kind == "toolResult":
        yield start(index, toolResult={key: value for key, value in held.items() if key != "content"})
        yield delta(index, toolResult=held["content"])
    elif kind == "image":
        yield start(index, image={"format": held["format"]})
        yield delta(index, image={"source": held["source"]})
    elif kind == "citationsContent":
        yield from (delta(index, text=piece["text"]) for piece in held.get("content", ()))
        yield from (delta(index, citation=citation) for citation in held["citations"])
    else:
        yield from (delta(index, reasoningContent={k: v}) for k, v in held.get("reasoningText", held).items())
    yield "contentBlockStop", {"contentBlockIndex": index}


def raw_frame(headers, payload):
    prelude = struct.pack(">II", len(headers) + len(payload) + 16, len(headers))
    body = prelude + struct.pack(">I", crc32(prelude)) + headers + payload
    return body + struct.pack(">I", crc32(body))


def frame(headers, payload=b""):
    written = b"".join(
        bytes([len(name)]) + name.encode() + struct.pack(">BH", 7, len(value.encode())) + value.encode()
        for name, value in headers.items()
    )
    return raw_frame(written, payload)


def event_frame(name, document):
    headers = {":event-type": name, ":content-type": "application/json", ":message-type": "event"}
    return frame(headers, json.dumps(document, ensure_ascii=False).encode())


def exception_frame(name, **fields):
    return frame({":exception-type": name, ":message-type": "exception"}, json.dumps(fields).encode())


def streamed(events, **how):
    """Each event is a (name, document) pair, or bytes to send as they are."""
    chunks = [event if isinstance(event, bytes) else event_frame(*event) for event in events]
    return Canned(chunks, 200, {"content-type": "application/vnd.amazon.eventstream"}, **how)


def refusal(status, name, words, **headers):
    return Canned.json({"message": words}, status, {"x-amzn-errortype": f"{name}:http://aws.example/", **headers})


def answering(whole):
    """A script that gives `whole` plainly or as a stream, whichever is asked for."""
    return lambda request: streamed(events_of(whole)) if request.path.endswith("-stream") else Canned.json(whole)
