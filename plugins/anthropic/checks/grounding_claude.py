"""Compare the citations, steps and counts that we read from recordings with the anthropic and botocore SDKs' own parse.

python plugins/anthropic/checks/grounding_claude.py RECORDINGS_FOLDER
"""

import base64
import json
import sys
from collections import defaultdict
from pathlib import Path
from typing import Any, NamedTuple

import anthropic
from botocore.eventstream import EventStreamBuffer
from botocore.parsers import EventStreamJSONParser, RestJSONParser
from botocore.session import Session

import modelbay
from modelbay.testing import Canned, LoopbackVendor

Json = dict[str, Any]


class Grounding(NamedTuple):
    #: Each citation's URL, quote, document, and the text that it supports.
    citations: set[tuple[Any, ...]]
    #: Each step's input values, and the URLs that it found.
    steps: list[tuple[list[Any], list[str]]]
    searches: int


def by_modelbay(llm: modelbay.BaseLlm, streamed: bool) -> Grounding:
    response: Any = list(llm.stream("Hi"))[-1] if streamed else llm.generate("Hi")
    citations = {(c.url, c.quote, c.document, response.text[c.start : c.end]) for c in response.citations}
    steps = [(list(step.input.values()), [source.url for source in step.sources]) for step in response.steps]
    return Grounding(citations, steps, response.usage.searches or 0)


def by_anthropic(url: str, streamed: bool) -> Grounding:
    request: Json = {"model": "m", "max_tokens": 1, "messages": []}
    with anthropic.Anthropic(base_url=url, api_key="made-up") as client:
        if streamed:
            with client.beta.messages.stream(**request) as stream:
                message = stream.get_final_message().to_dict(warnings=False)
        else:
            message = client.beta.messages.create(**request).to_dict(warnings=False)
    blocks: Any = message["content"]
    citations = {
        (cited.get("url") or cited.get("source"), cited["cited_text"], cited.get("document_index"), block["text"])
        for block in blocks
        for cited in block.get("citations") or ()
    }
    uses = [block for block in blocks if block["type"] in ("server_tool_use", "mcp_tool_use")]
    results = [block for block in blocks if "tool_use_id" in block]
    steps = []
    for use in uses:
        # Some recorders redacted the ids in results.
        own = [result for result in results if result["tool_use_id"] == use["id"]]
        own = own or [result for result in results if result["type"] == f"{use['name']}_tool_result"]
        steps.append((list(use["input"].values()), urls_in(own[0]["content"]) if own else []))
        if own:
            results.remove(own[0])
    steps = [([], urls_in(result["content"])) for result in results] + steps  # of uses in an earlier message
    usage: Any = message["usage"]
    return Grounding(citations, steps, (usage.get("server_tool_use") or {}).get("web_search_requests", 0))


def urls_in(result: Any) -> list[str]:
    return [item["url"] for item in (result if isinstance(result, list) else [result]) if "url" in item]


def by_botocore(service: Any, body: bytes, streamed: bool) -> Grounding:
    citations, uses, supported = set(), [], ""
    for block in streamed_blocks(service, body) if streamed else whole_blocks(service, body):
        cited = block.get("citationsContent", {})
        supported = block.get("text") or "".join(piece["text"] for piece in cited.get("content", ())) or supported
        for source in cited.get("citations", ()):
            (place,) = source["location"].values()
            quote = "".join(passage["text"] for passage in source.get("sourceContent", ())) or None
            citations.add((place.get("url"), quote, place.get("documentIndex"), supported))
        if block.get("toolUse", {}).get("type") == "server_tool_use":
            uses.append(block["toolUse"])
    steps: Any = [(list(use["input"].values()), []) for use in uses]
    return Grounding(citations, steps, sum(use["name"] == "nova_grounding" for use in uses))


def whole_blocks(service: Any, body: bytes) -> Any:
    shape = service.operation_model("Converse").output_shape
    return RestJSONParser().parse({"status_code": 200, "headers": {}, "body": body}, shape)["output"]["message"][
        "content"
    ]


def streamed_blocks(service: Any, body: bytes) -> Any:
    """botocore has no accumulator, so its events are joined by index."""
    shape = service.operation_model("ConverseStream").get_event_stream_output()
    frames = EventStreamBuffer()
    frames.add_data(body)
    pieces = defaultdict(list)
    for frame in frames:
        for event in EventStreamJSONParser().parse(frame.to_response_dict(), shape).values():
            if piece := event.get("start") or event.get("delta"):
                pieces[event["contentBlockIndex"]].append(piece)
    for first, *rest in pieces.values():
        if "toolUse" in first:
            written = "".join(piece["toolUse"]["input"] for piece in rest)
            yield {"toolUse": first["toolUse"] | {"input": json.loads(written or "{}")}}
        else:
            cited = [piece["citation"] for piece in (first, *rest) if "citation" in piece]
            text = "".join(piece.get("text", "") for piece in (first, *rest))
            yield {"text": text, "citationsContent": {"citations": cited}}


def main(folder: Path) -> int:
    service = Session().get_service_model("bedrock-runtime")
    grounded = wrong = 0
    with LoopbackVendor() as vendor:
        opts = {"base_url": vendor.url, "api_key": "literal:made-up"}
        catalog = [
            {"name": "anthropic", "provider": "anthropic", "target": "m", "opts": opts},
            {
                "name": "bedrock-converse",
                "provider": "bedrock",
                "target": "amazon.nova-2-lite-v1:0",
                "opts": opts | {"region": "us-east-1"},
            },
        ]
        with modelbay.load([entry | {"allow_empty": True, "retries": 0} for entry in catalog]) as registry:
            for dialect in ("anthropic", "bedrock-converse"):
                for line in (folder / f"{dialect}.jsonl").read_text(encoding="utf-8").splitlines():
                    case = json.loads(line)
                    if "error" in case["expected"]:
                        continue
                    sent, streamed = case["response"], case["stream"]
                    body = base64.b64decode(sent["body_base64"]) if "body_base64" in sent else sent["body"].encode()
                    vendor.play(Canned([body], 200, {"content-type": "application/json"}))
                    ours = by_modelbay(registry.get(dialect), streamed)
                    theirs = (
                        by_anthropic(vendor.url, streamed)
                        if dialect == "anthropic"
                        else by_botocore(service, body, streamed)
                    )
                    grounded += any(theirs)
                    if ours != theirs:
                        wrong += 1
                        print(f"{case['id']}\n  modelbay: {ours}\n  the SDK:  {theirs}")
    print(f"{grounded} recordings have citations, steps or searches; {wrong} differ from the SDK's parse")
    return 1 if wrong else 0


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])))
