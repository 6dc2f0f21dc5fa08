"""Several made-up Chat Completions models behind one loopback vendor, each with a script of its own."""

import asyncio
import time
from dataclasses import dataclass

from modelbay import CallError, LlmResponse, TextDelta
from modelbay.testing import Canned

USAGE = {"prompt_tokens": 3, "completion_tokens": 2, "total_tokens": 5}
ROLE = {"choices": [{"index": 0, "delta": {"role": "assistant", "content": ""}}]}
STALL = Canned(end="stall")


def chunk(text=None, finish=None, **delta):
    delta = delta if text is None else {"content": text, **delta}
    return {"choices": [{"index": 0, "delta": delta, "finish_reason": finish}]}


def says(*words, finish="stop", usage=USAGE, **how):
    """An answer, streamed or whole as the request asks. Without words it is the model's name."""

    def reply(request):
        parts = words or (request.json["model"],)
        if request.json.get("stream"):
            last = [{"choices": [], "usage": usage}] if usage else []
            return Canned.events([ROLE, *map(chunk, parts), chunk(finish=finish), *last, "[DONE]"], **how)
        choice = {"index": 0, "message": {"role": "assistant", "content": "".join(parts)}, "finish_reason": finish}
        return Canned.json({"choices": [choice], "usage": usage}, **how)

    return reply


def fails(status=500, message="it broke", *, code=None, retry_after=None, **how):
    headers = {} if retry_after is None else {"retry-after": str(retry_after)}
    return Canned.json({"error": {"message": message, "code": code}}, status, headers, **how)


def breaks_after(*words, end="cut", **how):
    """A stream that stops short. A plain request gets half a body."""

    def reply(request):
        if request.json.get("stream"):
            return Canned.events([ROLE, *map(chunk, words)], end=end, **how)
        return Canned([b'{"choices": [{"mess'], headers={"content-type": "application/json"}, end=end, **how)

    return reply


class Models:
    """A model that has no script answers with its name."""

    def __init__(self, vendor):
        self.vendor = vendor
        self._scripts = {}
        vendor.play(self._reply)

    def play(self, **scripts):
        """For each model, a reply or a list of them, whose last is repeated."""
        self._scripts.update({name: list(s) if isinstance(s, list) else [s] for name, s in scripts.items()})

    def entry(self, name, **keys):
        opts = {"base_url": f"{self.vendor.url}/v1", **keys.pop("opts", {})}
        return {"name": name, "provider": "openai-compatible", "target": name, "retries": 0, "opts": opts, **keys}

    @property
    def asked(self):
        return [request.json["model"] for request in self.vendor.requests]

    @property
    def hung_up(self):
        return [request.json["model"] for request in self.vendor.hung_up]

    def _reply(self, request):
        script = self._scripts.get(request.json["model"]) or [says()]
        step = script.pop(0) if len(script) > 1 else script[0]
        return step if isinstance(step, Canned) else step(request)


@dataclass
class Result:
    """What a caller got: the text of its deltas, and then a response or an error."""

    shown: str = ""
    response: LlmResponse | None = None
    error: CallError | None = None

    @property
    def attempts(self):
        return [(attempt.name, attempt.outcome) for attempt in (self.response or self.error).attempts]


async def result_of(llm, streamed, prompt="Hello", **options):
    result = Result()
    try:
        if not streamed:
            result.response = await llm.agenerate(prompt, **options)
            return result
        async for event in llm.astream(prompt, **options):
            if isinstance(event, TextDelta):
                result.shown += event.text
            elif isinstance(event, LlmResponse):
                result.response = event
        assert result.shown == result.response.text
    except CallError as error:
        result.error = error
    return result


async def until(condition, patience=20):
    deadline = time.monotonic() + patience
    while not condition():
        assert time.monotonic() < deadline, "the condition never came true"
        await asyncio.sleep(0.005)
