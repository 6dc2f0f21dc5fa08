"""A made-up vendor's adapter, so that the core's tests depend on no real one."""

from pydantic import BaseModel

import modelbay
from modelbay import FinishReason, ProviderFactory, Secret, Usage
from modelbay.testing import Canned
from modelbay.wire import HttpLlm, HttpOptions, ResponseShape, optional, path_segment, required, translate_settings

KEY = "canary-123-Zq9"
KNOWN = {"text", "call", "finish", "usage"}
REASONS = {"done": FinishReason.STOP, "long": FinishReason.MAX_TOKENS, "blocked": FinishReason.SAFETY}


class Tuning(BaseModel):
    depth: int = 1


class AcmeOptions(HttpOptions):
    api_key: Secret | None = None
    api_version: str | None = None
    verbose: bool = False
    ratio: float = 1.0
    tuning: Tuning | None = None


class AcmeV1(ResponseShape):
    name, version, sentinel = "acme", "v1", b"[DONE]"

    def read(self, document):
        self.reply.text(optional(document, "text", str, known=KNOWN) or "")
        if call := document.get("call"):
            self.reply.tool_call(call["id"], call["name"], call["arguments"])
        if finish := optional(document, "finish", str):
            self.reply.finish(finish, REASONS.get(finish))
        if usage := optional(document, "usage", dict):
            self.reply.usage = Usage(required(usage, "in", int, "usage"), required(usage, "out", int, "usage"))

    def feed(self, event, document):
        self.read(document)


class AcmeLlm(HttpLlm):
    shapes = (AcmeV1,)

    def url(self, streaming):
        return f"{self.options.base_url or 'http://127.0.0.1:9'}/models/{path_segment(self.model)}"

    def auth_headers(self):
        return {"x-acme-key": self.options.api_key.reveal()} if self.options.api_key else {}

    def body(self, request, streaming):
        settings = translate_settings(request, {"max_tokens": "limit", "temperature": "heat"})
        return {"model": self.model, "stream": streaming, "messages": request.messages, **settings}


@modelbay.hookimpl
def modelbay_provider_factory():
    return ProviderFactory(AcmeOptions, AcmeLlm)


def answer(text="Paris", **changes):
    return Canned.json({"text": text, "finish": "done", "usage": {"in": 3, "out": 2}, **changes})


def stream(*pieces, **how):
    end = {"finish": "done", "usage": {"in": 3, "out": 2}}
    return Canned.events([*({"text": piece} for piece in pieces), end, "[DONE]"], **how)


def either(request):
    """Echoes the prompt, streamed if that was asked for."""
    prompt = request.json["messages"][-1]["parts"][0]["text"]
    return stream(prompt[:1], prompt[1:]) if request.json["stream"] else answer(prompt)


def entry(vendor, opts=None, **keys):
    opts = {"base_url": vendor.url, "api_key": f"literal:{KEY}", **(opts or {})}
    return {"name": "fast", "provider": "acme", "target": "acme-1", "retries": 0, "opts": opts, **keys}
