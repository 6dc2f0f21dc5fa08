"""Seeded mutation fuzzing of the SSE parser, the response shapes and the catalog loader. Exits with 1 on a finding."""

import argparse
import copy
import json
import logging
import os
import random
import re
import sys
import tempfile
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

import clients
import replies

import modelbay
from modelbay.testing import Canned, LoopbackVendor
from modelbay.wire import SseParser

#: Endless inputs, each with the check to run on it.
Cases = Iterator[tuple[object, Callable[[], None]]]

ODD_VALUES: list[object] = [
    None,
    True,
    0,
    -1,
    1.5,
    10**30,
    "",
    "x",
    "\0",
    [],
    [None],
    [[]],
    [{}],
    {},
    {"type": "x"},
    {"text": 1},
]
SSE_PIECES = [
    b"data:",
    b"data: ",
    b"data",
    b"event:",
    b"event: ",
    b"id:",
    b":",
    b" ",
    b"\n",
    b"\n",
    b"\r",
    b"\r\n",
    b"\xef\xbb\xbf",
    b"a",
    b"\xff",
]
YAML_PIECES = [
    *"[]{},:-#&*!|>?'\"%@`\t\n ",
    "&a ",
    "*a",
    "<<: ",
    "${",
    "${A}",
    "{tenant}",
    "null",
    "1e99",
    "-1",
    "\0",
    "é",
]
CATALOG = """\
providers:
  openai: {from: modelbay-openai>=0.1, opts: &o {api_key: "env:BENCHMARK_KEY", headers: {x-a: b}}}
  vertex: {opts: {project: p, location: global, access_token: "${BENCHMARK_KEY}"}}
  local:
plugins: []
models:
  - {name: fast, provider: vertex, target: gemini-3.5-flash, owner: a, retires: 2999-01-01, timeout: {idle: 3}}
  - {name: "openai/*", provider: openai, limits: {concurrency: 2}, price: {input: 1, output: 2}}
  - {name: own, provider: local, target: m, settings: {stop: [a], extra: {local: {a: 1}}}, capabilities: {tools: false}}
  - {name: default, alias: fast}
  - {name: safe, fallback: [fast, openai/gpt-5.6-luna]}
  - {name: snappy, hedge: [fast, own], hedge_after: 0.4}
  - {name: pool, balance: {fast: 3, own: 1}, cooldown: 5}
  - name: "{tenant}/fast"
    tenants: [north, south]
    provider: openai
    target: gpt-5.6-luna
    opts: {<<: *o, base_url: "http://127.0.0.1:9/{tenant}"}
"""


def by_the_standard(body: bytes) -> list[tuple[str, bytes]]:
    """The events of a body, by a plain reading of the HTML standard's algorithm."""
    events: list[tuple[str, bytes]] = []
    data: list[bytes] = []
    name = b""
    for line in [*re.split(rb"\r\n|\r|\n", body.removeprefix(b"\xef\xbb\xbf")), b""]:
        field, _, value = line.partition(b":")
        if not line:
            if data:
                events.append((name.decode(errors="replace"), b"\n".join(data)))
            name, data = b"", []
        elif field == b"data":
            data.append(value.removeprefix(b" "))
        elif field == b"event":
            name = value.removeprefix(b" ")
    return events


def sse(rng: random.Random) -> Cases:
    while True:
        body = b"".join(rng.choices(SSE_PIECES, k=rng.randrange(40)))
        cuts = sorted(rng.choices(range(len(body) + 1), k=rng.randrange(8)))
        yield (body, cuts), partial(check_sse, body, cuts)


def check_sse(body: bytes, cuts: list[int]) -> None:
    parser = SseParser()
    events = [e for a, b in zip([0, *cuts], [*cuts, None], strict=True) for e in parser.feed(body[a:b])]
    assert events + parser.close() == by_the_standard(body)


def mutated(rng: random.Random, document: Any) -> Any:
    """`document` with one value, anywhere in it, replaced, removed, renamed or repeated."""
    places: list[tuple[Any, Any]] = []
    pending = [document]
    for node in pending:
        if isinstance(node, dict | list):
            keys = list(node) if isinstance(node, dict) else range(len(node))
            places += [(node, key) for key in keys]
            pending += [node[key] for key in keys]
    if places:
        node, key = rng.choice(places)
        action = rng.choices(["replace", "remove", "repeat or rename"], weights=[3, 1, 1])[0]
        if action == "replace":
            node[key] = copy.deepcopy(rng.choice(ODD_VALUES))
        elif action == "remove":
            del node[key]
        elif isinstance(node, list):
            node.insert(key, node[key])
        else:
            node[f"{key}2"] = node.pop(key)
    return document


def seed_replies(recordings: Path | None) -> Iterator[tuple[str, bool, bytes]]:
    for wire, make in replies.WIRES.items():
        yield wire, False, replies.body(make(["Hi"], False))
        yield wire, True, replies.body(make(replies.words(3), True))
    dialects = {
        "openai-chat": "openai",
        "openai-compatible": "openai",
        "openai-responses": "responses",
        "bedrock-converse": "bedrock",
    }
    for path in sorted(recordings.glob("*.jsonl")) if recordings else ():
        for case in map(json.loads, path.read_bytes().splitlines()):
            wire = dialects.get(case["dialect"], case["dialect"])
            # Only JSON, and streams that start with `data:` or `event:`.
            if wire in replies.WIRES and case["response"].get("body", "").lstrip()[:1] in ("{", "d", "e"):
                yield wire, case["stream"] and case["response"]["status"] == 200, case["response"]["body"].encode()


def shapes(rng: random.Random, stack: ExitStack, recordings: Path | None) -> Cases:
    vendor = stack.enter_context(LoopbackVendor())
    path = Path(stack.enter_context(tempfile.TemporaryDirectory()), "catalog.yaml")
    path.write_text(
        json.dumps([{**clients.catalog_entry(w, vendor.url), "name": w, "retries": 0} for w in replies.WIRES])
    )
    registry, seeds = stack.enter_context(modelbay.load(path)), list(seed_replies(recordings))
    while True:
        wire, streamed, body = rng.choice(seeds)
        if wire == "bedrock" and streamed:
            at = rng.randrange(len(body))
            body = body[:at] + rng.randbytes(rng.randrange(3)) + body[at + rng.randrange(200) :]
        elif streamed:
            lines = body.split(b"\n")
            for at in rng.choices([i for i, line in enumerate(lines) if re.match(rb"data: ?\{.*\}\s*$", line)], k=2):
                lines[at] = b"data: " + json.dumps(mutated(rng, json.loads(lines[at][5:]))).encode()
            body = b"\n".join(lines)
        else:
            body = json.dumps(mutated(rng, json.loads(body))).encode()
        vendor.requests.clear()
        vendor.play(Canned([body], rng.choice([200] * 8 + [400, 429])))
        yield (wire, body[:3000]), partial(check_reply, registry.get(wire), streamed)


def check_reply(llm: modelbay.BaseLlm, streamed: bool) -> None:
    try:
        *deltas, response = llm.stream("Hi") if streamed else [llm.generate("Hi")]
    except modelbay.CallError as error:
        assert str(error).isprintable()
        return
    assert isinstance(response, modelbay.LlmResponse)
    # The trip through JSON checks the type of every field.
    assert modelbay.LlmResponse.from_json(response.to_json()) == response
    assert response.finish_reason != "stop" or response.message.parts
    assert not streamed or "".join(d.text for d in deltas if isinstance(d, modelbay.TextDelta)) == response.text


def catalogs(rng: random.Random, stack: ExitStack) -> Cases:
    import yaml

    path = Path(stack.enter_context(tempfile.TemporaryDirectory()), "catalog.yaml")
    data = json.dumps(yaml.safe_load(CATALOG), default=str)
    while True:
        if rng.random() < 0.5:
            text = json.dumps(mutated(rng, mutated(rng, json.loads(data))))
        else:
            tokens = re.findall(r"\w+|.", CATALOG, re.DOTALL)
            for _ in range(rng.randint(1, 3)):
                at = rng.randrange(len(tokens))
                tokens[at : at + rng.randrange(3)] = [rng.choice(rng.choice([YAML_PIECES, tokens]))]
            text = "".join(tokens)
        path.write_text(text, encoding="utf-8")
        yield text, partial(check_catalog, path)


def check_catalog(path: Path) -> None:
    try:
        modelbay.load(path).close()
    except modelbay.CatalogError as error:
        assert error.problems and all(problem.file and problem.line for problem in error.problems), error
        assert clients.KEY not in str(error)


def main() -> int:
    targets = ("sse", "shapes", "catalogs")
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--targets", nargs="+", choices=targets, default=list(targets))
    parser.add_argument("--seconds", type=float, default=180, help="for each target")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--recordings", type=Path, help="a folder of recorded exchanges, as further seeds")
    options = parser.parse_args()
    os.environ["BENCHMARK_KEY"] = clients.KEY
    logging.getLogger("modelbay").setLevel(logging.ERROR)  # open circuits are expected here
    findings = set()
    for name in options.targets:
        deadline, count = time.monotonic() + options.seconds, 0
        with ExitStack() as stack:
            rng = random.Random(options.seed)
            cases = {
                "sse": sse(rng),
                "shapes": shapes(rng, stack, options.recordings),
                "catalogs": catalogs(rng, stack),
            }
            for case, check in cases[name]:
                count += 1
                try:
                    check()
                except Exception as error:
                    frame = traceback.extract_tb(error.__traceback__)[-1]
                    finding = frame.filename, frame.lineno, str(error)[:40]
                    if finding not in findings:
                        findings.add(finding)
                        print(f"{name}: {case!r}\n{traceback.format_exc(-3)}")
                if time.monotonic() > deadline:
                    break
        print(f"{name}: {count:,} inputs, {len(findings)} findings so far")
    return int(bool(findings))


if __name__ == "__main__":
    sys.exit(main())
