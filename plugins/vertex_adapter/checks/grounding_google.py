"""Compare the sources, steps and log probabilities of recorded Gemini replies with google-genai's own parse."""

import argparse
import json
import sys
from pathlib import Path

from google import genai
from google.genai import types

import modelbay
from modelbay.testing import Canned, LoopbackVendor
from modelbay.wire import Json

MARKS = ("grounding", "citationMetadata", "urlContextMetadata", "logprobsResult", "executableCode", '"toolCall"')


def by_the_sdk(url: str, case: Json) -> Json:
    ask: Json = {"model": "replayed", "contents": "Hi"}
    options = types.HttpOptions(base_url=url)
    with genai.Client(vertexai=case["vendor"] == "vertex", api_key="made-up", http_options=options) as client:
        models = client.models
        chunks = list(models.generate_content_stream(**ask)) if case["stream"] else [models.generate_content(**ask)]
    candidates = [candidate for chunk in chunks for candidate in chunk.candidates or ()]
    parts = [part for each in candidates if each.content for part in each.content.parts or ()]
    cited, sources = set(), []
    queries: set[str] = set()
    for metadata in filter(None, (each.grounding_metadata for each in candidates)):
        queries.update(metadata.web_search_queries or ())
        found = [chunk.web or chunk.retrieved_context or chunk.maps for chunk in metadata.grounding_chunks or ()]
        sources += [(source.uri, source.title) for source in found if source]
        for support in metadata.grounding_supports or ():
            passage = support.segment and support.segment.text
            cited |= {(*sources[index], passage) for index in support.grounding_chunk_indices or () if passage}
    recited = [one for each in candidates if each.citation_metadata for one in each.citation_metadata.citations or ()]
    for call in (part.tool_call for part in parts if part.tool_call):
        queries.update((call.args or {}).get("queries", ()))
    pages = [
        one for each in candidates if each.url_context_metadata for one in each.url_context_metadata.url_metadata or ()
    ]
    tokens = [
        one for each in candidates if each.logprobs_result for one in each.logprobs_result.chosen_candidates or ()
    ]
    return {
        "passages": cited,
        "sources": {*sources, *((one.uri, one.title) for one in recited if one.uri)},
        "searches": len(queries - {""}),
        "pages": [page.retrieved_url for page in pages],
        "code": [part.executable_code.code for part in parts if part.executable_code],
        "output": "".join(part.code_execution_result.output or "" for part in parts if part.code_execution_result),
        "tokens": [(token.token, token.log_probability or 0) for token in tokens],
    }


def by_modelbay(llm: modelbay.BaseLlm, *, stream: bool) -> Json:
    response = list(llm.stream("Hi"))[-1] if stream else llm.generate("Hi")
    assert isinstance(response, modelbay.LlmResponse)
    steps = [part for part in response.message.parts if isinstance(part, modelbay.VendorStep)]
    grounded = {(source.url, source.title) for step in steps for source in step.sources}
    spans = [one for one in response.citations if one.start is not None and (one.url, one.title) in grounded]
    return {
        "passages": {(one.url, one.title, response.text[one.start : one.end]) for one in spans},
        "sources": {(one.url, one.title) for one in response.citations},
        "searches": (response.usage and response.usage.searches) or 0,
        "pages": [url for step in steps for url in step.input.get("urls", ())],
        "code": [step.input["code"] for step in steps if "code" in step.input],
        "output": "".join(step.output for step in steps if step.tool == "code_execution"),
        "tokens": [(token.token, token.logprob) for token in response.logprobs],
    }


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recordings", type=Path)
    with (parser.parse_args().recordings / "gemini.jsonl").open(encoding="utf-8") as lines:
        cases = [case for case in map(json.loads, lines) if any(mark in case["response"]["body"] for mark in MARKS)]
    right = 0
    with LoopbackVendor() as vendor:
        opts = {"base_url": vendor.url, "api_key": "literal:replay-0123456789"}
        entry = {"name": "m", "provider": "gemini", "target": "replayed", "opts": opts, "allow_empty": True}
        with modelbay.load([entry]) as registry:
            for case in cases:
                body, stream = case["response"]["body"], case["stream"]
                vendor.play(Canned.events(json.loads(body)) if body.startswith("[") else Canned([body.encode()]))
                ours, theirs = by_modelbay(registry.get("m"), stream=stream), by_the_sdk(vendor.url, case)
                if ours == theirs:
                    right += 1
                else:
                    print(f"{case['id']}: a difference in {', '.join(key for key in ours if ours[key] != theirs[key])}")
    print(f"gemini: {right} of {len(cases)} right")
    return 0 if cases and right == len(cases) else 1


if __name__ == "__main__":
    sys.exit(main())
