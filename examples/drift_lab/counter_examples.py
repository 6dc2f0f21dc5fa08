"""Two ways not to write an adapter. They belong to the lab: modelbay has no such modes."""

import json
import urllib.request

from modelbay import FinishReason, LlmResponse, Message, Usage
from modelbay.wire import Json

from .vendor import VERSION_HEADER

_REASONS = {
    "length": FinishReason.MAX_TOKENS,
    "max_tokens": FinishReason.MAX_TOKENS,
    "content_filter": FinishReason.SAFETY,
}


class RawAdapter:
    """Hands the vendor's JSON to the callers. It maps nothing, so it cannot notice that a field is gone."""

    def __init__(self, url: str, pin: str | None) -> None:
        self._url = f"{url}/generate"
        self._headers = {"content-type": "application/json"} | ({VERSION_HEADER: pin} if pin else {})
        self._opener = urllib.request.OpenerDirector()
        self._opener.add_handler(urllib.request.HTTPHandler())

    def generate(self, prompt: str) -> Json:
        request = urllib.request.Request(self._url, json.dumps({"prompt": prompt}).encode(), self._headers)
        with self._opener.open(request, timeout=30) as response:
            document: Json = json.load(response)
        return document


class LenientAdapter:
    """Maps the fields that it finds, and leaves the rest empty."""

    def __init__(self, raw: RawAdapter, knows_v2: bool) -> None:
        self._raw = raw
        self._knows_v2 = knows_v2

    def generate(self, prompt: str) -> LlmResponse:
        document = self._raw.generate(prompt)
        usage = document.get("usage", {})
        text, finish = document.get("output_text"), document.get("finish", "")
        counts = usage.get("input", 0), usage.get("output", 0)
        if self._knows_v2 and "content" in document:
            text = "".join(block.get("text", "") for block in document["content"])
            finish = document.get("stop_reason", "")
            counts = usage.get("prompt_tokens", 0), usage.get("completion_tokens", 0)
        return LlmResponse(Message.assistant(text or ""), _REASONS.get(finish, FinishReason.STOP), usage=Usage(*counts))
