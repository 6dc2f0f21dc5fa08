"""Made-up Chat Completions replies, for tests that are about something other than the protocol."""

import json

from modelbay.testing import Canned

USAGE = {
    "prompt_tokens": 11,
    "completion_tokens": 7,
    "total_tokens": 18,
    "prompt_tokens_details": {"cached_tokens": 4},
    "completion_tokens_details": {"reasoning_tokens": 2},
}


def entry(name, vendor, **keys):
    """A catalog entry whose real model is `real-<name>`."""
    opts = {"base_url": f"{vendor.url}/v1", **keys.pop("opts", {})}
    return {"name": name, "provider": "openai-compatible", "target": f"real-{name}", "retries": 0, "opts": opts, **keys}


def says(*fragments, finish="stop"):
    """A script step that streams or not, as it is asked to."""
    return _reply({"content": "".join(fragments)}, [{"content": fragment} for fragment in fragments], finish)


def calls(name, **arguments):
    call = {"id": f"id_{name}", "type": "function", "function": {"name": name, "arguments": json.dumps(arguments)}}
    return _reply({"content": None, "tool_calls": [call]}, [{"tool_calls": [{"index": 0, **call}]}], "tool_calls")


def _reply(message, deltas, finish):
    def step(request):
        head = {"id": "1", "model": f"{request.json['model']}-001"}
        if not request.json.get("stream"):
            choice = {"index": 0, "message": {"role": "assistant", **message}, "finish_reason": finish}
            return Canned.json({**head, "choices": [choice], "usage": USAGE})
        chunks = [{**head, "choices": [{"index": 0, "delta": delta, "finish_reason": None}]} for delta in deltas]
        last = {**head, "choices": [{"index": 0, "delta": {}, "finish_reason": finish}], "usage": USAGE}
        return Canned.events([*chunks, last, "[DONE]"])

    return step
