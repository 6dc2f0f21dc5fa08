"""Plays each recording of a named vendor through the provider of that name.

    python plugins/openai_adapter/checks/replay_vendors.py RECORDINGS_FOLDER

Exit status 0 means that each gave the expected answer, or the vendor's error.
"""

import argparse
import json
import logging
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import modelbay
from modelbay.testing import Canned, LoopbackVendor

Case = dict[str, Any]
COUNTS = ("input_tokens", "output_tokens", "cached_tokens", "reasoning_tokens")
#: Answers to requests that modelbay never sends.
UNASKED_TAGS = {"legacy-function-call", "multi-choice"}
PROVIDERS = {plugin.name for plugin in modelbay.installed_providers()} - {"anthropic", "bedrock"}


def read_cases(description: str | None) -> Iterator[Case]:
    """The recordings of Chat Completions and the Responses API, from the folder that the command line names."""
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("recordings", type=Path)
    folder = parser.parse_args().recordings
    logging.disable(logging.WARNING)  # most of the recorded models are retired
    for dialect in ("chat", "compatible", "responses"):
        with (folder / f"openai-{dialect}.jsonl").open(encoding="utf-8") as lines:
            for case in map(json.loads, lines):
                if UNASKED_TAGS.isdisjoint(case["tags"]) and case["expected"].get("vendor_finish") != "queued":
                    yield case


def play(case: Case, vendor: LoopbackVendor) -> modelbay.LlmResponse:
    """What the vendor's own provider, or else `openai-compatible`, makes of a recording."""
    recorded = case["response"]
    kind = "text/event-stream" if case["stream"] and recorded["status"] == 200 else "application/json"
    vendor.play(Canned([recorded["body"].encode()], status=recorded["status"], headers={"content-type": kind}))
    api = "responses" if case["dialect"] == "openai-responses" else "chat"
    entry = {
        "name": "m",
        "provider": case["vendor"] if case["vendor"] in PROVIDERS else "openai-compatible",
        "target": (case["request"]["body"] or {}).get("model") or "some-model",
        "opts": {"base_url": vendor.url, "api_key": "literal:replay-0123456789", "api": api},
        "retries": 0,
        "allow_empty": True,
    }
    with modelbay.load([entry]) as registry:
        llm = registry.get("m")
        answer = list(llm.stream("Hello"))[-1] if case["stream"] else llm.generate("Hello")
    assert isinstance(answer, modelbay.LlmResponse)
    return answer


def fault(case: Case, vendor: LoopbackVendor) -> str | None:
    expected = case["expected"]
    try:
        response = play(case, vendor)
    except modelbay.CallError as error:
        if "error" in expected:
            return None if " ".join(expected["error"]["message"].split()[:3]) in str(error) else str(error)
        return None if expected.get("malformed_tool_calls") or expected.get("finish_ambiguous") else str(error)
    if "error" in expected:
        return "an answer in place of the vendor's error"
    calls = [{"name": call.name, "arguments": call.arguments} for call in response.tool_calls]
    usage = {count: getattr(response.usage, count, None) or 0 for count in COUNTS}
    agrees = {
        "text": response.text in (expected["text"], expected.get("refusal")),
        "tool_calls": calls == expected["tool_calls"] or (not calls and expected["finish"] == "max_tokens"),
        "finish": response.finish_reason.value == expected["finish"] or expected.get("finish_ambiguous"),
        "usage": expected["usage"] in (None, usage),
    }
    return ", ".join(name for name, same in agrees.items() if not same) or None


def main() -> int:
    played: Counter[str] = Counter()
    wrong = 0
    with LoopbackVendor() as vendor:
        for case in read_cases(__doc__):
            if case["vendor"] in PROVIDERS - {"openai", "azure"}:
                played[case["vendor"]] += 1
                if found := fault(case, vendor):
                    wrong += 1
                    print(f"{case['id']}: {found}")
    print(f"{played.total() - wrong} of {played.total()} right: {dict(sorted(played.items()))}")
    return 1 if wrong or not played else 0


if __name__ == "__main__":
    sys.exit(main())
