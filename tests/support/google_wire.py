"""Made-up Gemini replies, and a check of our requests against google-genai's types."""

import json

from modelbay.testing import Canned

USAGE = {"promptTokenCount": 10, "candidatesTokenCount": 5, "totalTokenCount": 15}


def chunk(*parts, finish=None, usage=None, **candidate):
    parts = [{"text": part} if isinstance(part, str) else part for part in parts]
    candidate = {"content": {"role": "model", "parts": parts}, "index": 0, **candidate}
    document = {"candidates": [candidate | ({"finishReason": finish} if finish else {})]}
    return document | ({"usageMetadata": usage} if usage else {})


def answer(*parts, finish="STOP", usage=USAGE, **candidate):
    return chunk(*parts, finish=finish, usage=usage, **candidate)


def call(name, arguments=None, signature=None, **more):
    part = {"functionCall": {"name": name, **({} if arguments is None else {"args": arguments}), **more}}
    return part | ({"thoughtSignature": signature} if signature else {})


def web(name):
    return {"web": {"uri": f"https://{name}.example", "title": name}}


def support(text, passage, *sources):
    """Says that `sources` support a passage of `text`, which Google finds by its bytes."""
    start = text.encode().index(passage.encode())
    segment = {"startIndex": start, "endIndex": start + len(passage.encode()), "text": passage}
    return {"segment": segment, "groundingChunkIndices": list(sources)}


def grounded(queries, sources, *supports):
    """The fields of a candidate that comes from a search."""
    metadata = {"webSearchQueries": queries, "groundingChunks": sources, "groundingSupports": list(supports)}
    return {"groundingMetadata": metadata}


def saying(document):
    """A script that sends `document` whole, or as a stream of one event, as the request asks."""
    return lambda request: Canned.events([document]) if "alt=sse" in request.path else Canned.json(document)


def failure(code, status, message, *details):
    return {"error": {"code": code, "status": status, "message": message, "details": list(details)}}


def check_body(body):
    """Fails unless google-genai's types take a `generateContent` body, and it uses their wire names."""
    from google.genai import types

    beside = {key: value for key, value in body.items() if key not in ("contents", "generationConfig")}
    assert beside.keys() <= {
        *("systemInstruction", "tools", "toolConfig", "safetySettings"),
        *("cachedContent", "labels", "continuationToken"),
    }
    _check(types.GenerateContentConfig, beside)
    _check(types.GenerationConfig, body.get("generationConfig", {}))
    for content in body["contents"]:
        _check(types.Content, content)
    return body


def check_live_message(message):
    from google.genai import types

    known = message
    # The SDK adds this field to the setup as it sends it, and its type for the setup lacks it.
    if "realtimeInputConfig" in message.get("setup", ()):
        known = {"setup": dict(message["setup"])}
        _check(types.RealtimeInputConfig, known["setup"].pop("realtimeInputConfig"))
    _check(types.LiveClientMessage, known)
    return message


def _check(kind, document):
    assert kind.model_config["extra"] == "forbid"
    kind.model_validate_json(json.dumps(document), by_alias=True, by_name=False)
