"""Reads the code blocks of a manual page and, as a script, runs them in the current folder."""

import ast
import asyncio
import inspect
import json
import re
import sys
import textwrap
from pathlib import Path
from typing import NamedTuple

from modelbay.testing import Canned, LoopbackVendor

_NAMES = ("fast", "smart", "backup", "vectors", "reranker")
_FENCE = re.compile(
    r"^(?P<skip> *<!-- not run: .+ -->\n)?( *)```(?P<info>\w.*)\n(?P<code>(?:.*\n)*?)\2```$", re.MULTILINE
)


class Block(NamedTuple):
    language: str
    title: str | None
    code: str
    line: int


def blocks(page):
    text = page.read_text(encoding="utf-8")
    for match in _FENCE.finditer(text):
        if not match["skip"]:
            title = re.search(r'title="(.+?)"', match["info"])
            line = text.count("\n", 0, match.start("code")) + 1
            yield Block(match["info"].split()[0], title and title[1], textwrap.dedent(match["code"]), line)


def example_of(schema):
    if "enum" in schema:
        return schema["enum"][0]
    if "properties" in schema:
        return {name: example_of(field) for name, field in schema["properties"].items()}
    return {"integer": 7, "number": 7, "boolean": True, "array": [], "object": {}}.get(str(schema.get("type")), "Paris")


def plausible(request):
    """A Chat Completions reply that fits the request: a tool call, JSON of the schema, or a sentence."""
    if request.method == "GET":
        return Canned.json({"data": [{"id": f"{name}-model"} for name in _NAMES]})
    body = request.json
    usage = {"prompt_tokens": 14, "total_tokens": 14}
    if "input" in body:
        data = [{"index": index, "embedding": [0.6, 0.8]} for index in range(len(body["input"]))]
        return Canned.json({"model": body["model"], "data": data, "usage": usage})
    if "documents" in body:
        results = [{"index": index, "relevance_score": 1 / (index + 1)} for index in range(len(body["documents"]))]
        return Canned.json({"results": results[: body.get("top_n")], "usage": usage})
    message, reason = {"role": "assistant", "content": "The capital of France is Paris."}, "stop"
    if body.get("tools") and body["messages"][-1]["role"] != "tool":
        tool = body["tools"][0]["function"]
        function = {"name": tool["name"], "arguments": json.dumps(example_of(tool["parameters"]))}
        message, reason = {"tool_calls": [{"index": 0, "id": "call_1", "function": function}]}, "tool_calls"
    elif "response_format" in body:
        message["content"] = json.dumps(example_of(body["response_format"]["json_schema"]["schema"]))
    choice = {"index": 0, "delta" if body.get("stream") else "message": message, "finish_reason": reason}
    document = {"model": body["model"], "choices": [choice], "usage": {"prompt_tokens": 14, "completion_tokens": 8}}
    return Canned.events([document, "[DONE]"]) if body.get("stream") else Canned.json(document)


def loopback_only(event, arguments):
    address = {"socket.connect": arguments[-1:], "socket.getaddrinfo": [arguments]}.get(event, [None])[0]
    if isinstance(address, tuple) and address[0] not in ("127.0.0.1", "localhost", "::1"):
        raise RuntimeError(f"an example tried to reach {address[0]}")


def run(page):
    sys.addaudithook(loopback_only)
    sys.path.insert(0, "")
    with LoopbackVendor(plausible) as vendor, asyncio.Runner() as runner:
        entry = {"provider": "openai-compatible", "opts": {"base_url": f"{vendor.url}/v1"}}
        entries = [{"name": name, "target": f"{name}-model", **entry} for name in _NAMES]
        Path("catalog.yaml").write_text(json.dumps(entries))
        namespace = {"__name__": "__main__"}
        for block in blocks(page):
            if block.title:
                Path(block.title).parent.mkdir(parents=True, exist_ok=True)
                Path(block.title).write_text(block.code, encoding="utf-8")
            elif block.language == "python":
                source = "\n" * (block.line - 1) + block.code
                result = eval(compile(source, str(page), "exec", flags=ast.PyCF_ALLOW_TOP_LEVEL_AWAIT), namespace)
                if inspect.iscoroutine(result):
                    runner.run(result)


if __name__ == "__main__":
    run(Path(sys.argv[1]))
