"""Made-up replies in the forms of Chat Completions and the Responses API, and catalog entries to play them to."""

from modelbay.testing import Canned

CHAT_USAGE = {"prompt_tokens": 9, "completion_tokens": 4, "total_tokens": 13}
RESPONSES_USAGE = {"input_tokens": 9, "output_tokens": 4, "total_tokens": 13}
KEY = "canary-0123456789"


def entry(url, provider="openai", target="some-model", keys=None, **opts):
    opts = {"base_url": f"{url}/v1", "api_key": f"literal:{KEY}", **opts}
    return {"name": "m", "provider": provider, "target": target, "opts": opts, "retries": 0, **(keys or {})}


def answer(llm, streaming, prompt="Hello", **options):
    return list(llm.stream(prompt, **options))[-1] if streaming else llm.generate(prompt, **options)


def completion(content="Hi", finish="stop", usage=CHAT_USAGE, **message):
    choice = {"index": 0, "message": {"role": "assistant", "content": content, **message}, "finish_reason": finish}
    return Canned.json({"model": "served", "choices": [choice], "usage": usage})


def chunk(finish=None, **delta):
    return {"model": "served", "choices": [{"index": 0, "delta": delta, "finish_reason": finish}]}


def chat_stream(*deltas, finish="stop", usage=CHAT_USAGE):
    ending = [chunk(finish), {"choices": [], "usage": usage}, "[DONE]"]
    return Canned.events([chunk(role="assistant", content=""), *(chunk(**delta) for delta in deltas), *ending])


def chat_reply(streaming, content="Hi", finish="stop", usage=CHAT_USAGE, **message):
    if not streaming:
        return completion(content, finish, usage, **message)
    if "tool_calls" in message:
        message["tool_calls"] = [{"index": index, **call} for index, call in enumerate(message["tool_calls"])]
    return chat_stream({"content": content, **message}, finish=finish, usage=usage)


def chat_call(call_id="call_1", name="weather", arguments='{"city":"Paris"}', **more):
    return {"id": call_id, "type": "function", "function": {"name": name, "arguments": arguments}, **more}


def message_item(text="Hi", **more):
    content = [{"type": "output_text", "text": text, "annotations": []}]
    return {"type": "message", "id": "msg_1", "role": "assistant", "status": "completed", "content": content, **more}


def call_item(call_id="call_1", name="weather", arguments='{"city":"Paris"}', **more):
    stated = {"call_id": call_id, "name": name, "arguments": arguments}
    return {"type": "function_call", "id": f"fc_{call_id}", "status": "completed", **stated, **more}


def reasoning_item(*summary, **more):
    parts = [{"type": "summary_text", "text": text} for text in summary]
    return {"type": "reasoning", "id": "rs_1", "summary": parts, **more}


def response(*output, status="completed", usage=RESPONSES_USAGE, **more):
    return {"model": "served", "status": status, "output": list(output), "usage": usage, "error": None, **more}


def response_events(*output, **more):
    """The events in which the vendor would stream that response."""
    events = [{"type": "response.created", "response": response(status="in_progress", usage=None)}]
    for index, item in enumerate(output):
        blank = {key: type(item[key])() for key in ("content", "summary", "arguments") if key in item}
        partial = {"encrypted_content": "par"} if "encrypted_content" in item else {}
        events.append({"type": "response.output_item.added", "output_index": index, "item": item | blank | partial})
        for kind, text, place in _pieces(item):
            event = {"type": f"response.{kind}.delta", "output_index": index, **place}
            events += [event | {"delta": half} for half in (text[: len(text) // 2], text[len(text) // 2 :])]
        events.append({"type": "response.output_item.done", "output_index": index, "item": item})
    whole = response(*output, **more)
    ending = whole["status"] if whole["status"] in ("incomplete", "failed") else "completed"
    return [*events, {"type": f"response.{ending}", "response": whole}]


def _pieces(item):
    if item["type"] == "function_call":
        yield "function_call_arguments", item["arguments"], {}
    for index, part in enumerate(item.get("summary", ())):
        yield "reasoning_summary_text", part["text"], {"summary_index": index}
    for index, part in enumerate(item.get("content", ())):
        yield part["type"], part.get("text") or part.get("refusal", ""), {"content_index": index}


def responses_reply(streaming, *output, **more):
    if streaming:
        return Canned.events([(event["type"], event) for event in response_events(*output, **more)])
    return Canned.json(response(*output, **more))


def say(text):
    """A script that answers with `text` in whichever API and mode it is asked."""

    def script(request):
        streaming = request.json.get("stream", False)
        if "input" in request.json:
            return responses_reply(streaming, message_item(text))
        return chat_reply(streaming, text)

    return script
