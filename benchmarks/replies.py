"""Made-up replies in each vendor's wire format, with the metadata that real ones carry."""

from __future__ import annotations

import json
import struct
from binascii import b2a_base64
from zlib import crc32

TYPE_CHECKING = False  # importing `typing` would count towards the timed start
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    Json = dict[str, Any]
    #: A plain reply's document, or a stream's events.
    Reply = Json | list[bytes]

ANSWER = "The capital of France is Paris."
MODELS = {
    "openai": "gpt-5.2",
    "responses": "gpt-5.2",
    "gemini": "gemini-3.5-flash",
    "anthropic": "claude-sonnet-5-6",
    "bedrock": "us.amazon.nova-lite-v1:0",
}
EMBEDDING_MODEL = "text-embedding-3-small"
VECTORS, DIMENSIONS = 256, 1536
COUNTED_TOKENS = 14


def words(count: int) -> list[str]:
    return [f" word{number % 97}" for number in range(count)]


def parcels(count: int) -> list[str]:
    """The pieces of a JSON document that lists `count` parcels."""
    items = [json.dumps({"number": number, "town": "Malmö"}, ensure_ascii=False) for number in range(count)]
    return ['{"parcels":[' + items[0], *("," + item for item in items[1:]), "]}"]


def sse(document: Json | str, name: str | None = None) -> bytes:
    data = document if isinstance(document, str) else json.dumps(document, separators=(",", ":"))
    return (f"event: {name}\n" if name else "").encode() + f"data: {data}\n\n".encode()


def openai(pieces: list[str], streamed: bool, tool: bool = False) -> Reply:
    head = {
        "id": "chatcmpl-B9MBs8CjcvOU2jLn4n570S5qMJKcT",
        "object": "chat.completion.chunk" if streamed else "chat.completion",
        "created": 1798000000,
        "model": "gpt-5.2-2025-12-11",
        "service_tier": "default",
        "system_fingerprint": "fp_6f2eabb9a5",
    }
    usage = {
        "prompt_tokens": 14,
        "completion_tokens": len(pieces),
        "total_tokens": 14 + len(pieces),
        "prompt_tokens_details": {"cached_tokens": 0, "audio_tokens": 0},
        "completion_tokens_details": {"reasoning_tokens": 0, "audio_tokens": 0},
    }
    if not streamed:
        message: Json = {"role": "assistant", "content": "".join(pieces), "refusal": None, "annotations": []}
        choice = {"index": 0, "message": message, "logprobs": None, "finish_reason": "stop"}
        return {**head, "choices": [choice], "usage": usage}

    def chunk(delta: Json, finish: str | None = None) -> bytes:
        choice = {"index": 0, "delta": delta, "logprobs": None, "finish_reason": finish}
        return sse({**head, "choices": [choice], "usage": None, "obfuscation": "k3Jx"})

    if tool:
        start = {"index": 0, "id": "call_1", "type": "function", "function": {"name": "save", "arguments": ""}}
        calls = [start, *({"index": 0, "function": {"arguments": piece}} for piece in pieces)]
        deltas: list[Json] = [{"tool_calls": [call]} for call in calls]
    else:
        deltas = [{"content": piece} for piece in pieces]
    return [
        chunk({"role": "assistant", "content": "", "refusal": None}),
        *map(chunk, deltas),
        chunk({}, "tool_calls" if tool else "stop"),
        sse({**head, "choices": [], "usage": usage}),
        sse("[DONE]"),
    ]


def embeddings(count: int) -> Json:
    numbers = [(place % 97 - 48) / 1100 for place in range(DIMENSIONS)]
    vector = b2a_base64(struct.pack(f"<{DIMENSIONS}f", *numbers), newline=False).decode()
    data = [{"object": "embedding", "index": index, "embedding": vector} for index in range(count)]
    usage = {"prompt_tokens": 12 * count, "total_tokens": 12 * count}
    return {"object": "list", "model": EMBEDDING_MODEL, "data": data, "usage": usage}


def ranking(count: int) -> Json:
    results = [{"index": index, "relevance_score": 1 / (index + 2)} for index in range(count)]
    return {"results": results, "usage": {"total_tokens": 12 * count}}


def gemini(pieces: list[str], streamed: bool) -> Reply:
    def document(text: str, count: int, last: bool) -> Json:
        candidate = {"content": {"parts": [{"text": text}], "role": "model"}, "index": 0}
        usage = {"promptTokenCount": 14, "candidatesTokenCount": count, "totalTokenCount": 14 + count}
        return {
            "candidates": [{**candidate, "finishReason": "STOP"} if last else candidate],
            "usageMetadata": {**usage, "promptTokensDetails": [{"modality": "TEXT", "tokenCount": 14}]},
            "modelVersion": "gemini-3.5-flash",
            "responseId": "0F1XaOqxKYeZz7IPq7Lz8QM",
        }

    if not streamed:
        return document("".join(pieces), len(pieces), True)
    return [sse(document(piece, count, count == len(pieces))) for count, piece in enumerate(pieces, 1)]


def responses(pieces: list[str], streamed: bool) -> Reply:
    part = {"type": "output_text", "text": "".join(pieces), "annotations": [], "logprobs": []}
    item = {"id": "msg_1", "type": "message", "status": "completed", "role": "assistant", "content": [part]}
    usage = {"input_tokens": 14, "output_tokens": len(pieces), "total_tokens": 14 + len(pieces)}
    head = {"id": "resp_1", "object": "response", "created_at": 1798000000, "model": "gpt-5.2", "error": None}
    whole = {**head, "status": "completed", "output": [item], "usage": usage}
    if not streamed:
        return whole
    at = {"item_id": "msg_1", "output_index": 0, "content_index": 0}
    events: list[tuple[str, Json]] = [
        ("created", {"response": {**head, "status": "in_progress", "output": [], "usage": None}}),
        ("output_item.added", {"output_index": 0, "item": {**item, "status": "in_progress", "content": []}}),
        ("content_part.added", {**at, "part": {**part, "text": ""}}),
        *(("output_text.delta", {**at, "delta": piece, "logprobs": [], "obfuscation": "k3Jx"}) for piece in pieces),
        ("output_text.done", {**at, "text": part["text"]}),
        ("content_part.done", {**at, "part": part}),
        ("output_item.done", {"output_index": 0, "item": item}),
        ("completed", {"response": whole}),
    ]
    return [
        sse({"type": f"response.{name}", "sequence_number": number, **fields}, f"response.{name}")
        for number, (name, fields) in enumerate(events)
    ]


def anthropic(pieces: list[str], streamed: bool) -> Reply:
    usage = {"input_tokens": 14, "cache_read_input_tokens": 0, "output_tokens": len(pieces)}
    head = {"id": "msg_1", "type": "message", "role": "assistant", "model": "claude-sonnet-5-6", "usage": usage}
    if not streamed:
        return {**head, "content": [{"type": "text", "text": "".join(pieces)}], "stop_reason": "end_turn"}
    events: list[tuple[str, Json]] = [
        ("message_start", {"message": {**head, "content": [], "stop_reason": None}}),
        ("content_block_start", {"index": 0, "content_block": {"type": "text", "text": ""}}),
        *(("content_block_delta", {"index": 0, "delta": {"type": "text_delta", "text": piece}}) for piece in pieces),
        ("content_block_stop", {"index": 0}),
        ("message_delta", {"delta": {"stop_reason": "end_turn"}, "usage": usage}),
        ("message_stop", {}),
    ]
    return [sse({"type": name, **fields}, name) for name, fields in events]


def bedrock(pieces: list[str], streamed: bool) -> Reply:
    usage = {"inputTokens": 14, "outputTokens": len(pieces), "totalTokens": 14 + len(pieces)}
    metadata = {"usage": usage, "metrics": {"latencyMs": 310}}
    if not streamed:
        message = {"role": "assistant", "content": [{"text": "".join(pieces)}]}
        return {"output": {"message": message}, "stopReason": "end_turn", **metadata}
    return [
        frame("messageStart", {"role": "assistant"}),
        *(frame("contentBlockDelta", {"contentBlockIndex": 0, "delta": {"text": piece}}) for piece in pieces),
        frame("contentBlockStop", {"contentBlockIndex": 0}),
        frame("messageStop", {"stopReason": "end_turn"}),
        frame("metadata", metadata),
    ]


def frame(name: str, document: Json) -> bytes:
    fields = {":event-type": name, ":content-type": "application/json", ":message-type": "event"}
    headers = b"".join(
        bytes([len(key)]) + key.encode() + struct.pack(">BH", 7, len(value)) + value.encode()
        for key, value in fields.items()
    )
    payload = json.dumps({**document, "p": "abcdefghijklmnop"}).encode()
    prelude = struct.pack(">II", 16 + len(headers) + len(payload), len(headers))
    start = prelude + struct.pack(">I", crc32(prelude)) + headers + payload
    return start + struct.pack(">I", crc32(start))


WIRES: dict[str, Callable[[list[str], bool], Reply]] = {
    wire.__name__: wire for wire in (openai, responses, gemini, anthropic, bedrock)
}


def body(reply: Reply) -> bytes:
    return json.dumps(reply).encode() if isinstance(reply, dict) else b"".join(reply)
