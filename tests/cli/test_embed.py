import json
import os
import pty
from pathlib import Path

import numpy as np
import pytest

from modelbay.testing import Canned, LoopbackVendor


def reply(request):
    """Each text's vector is its length and a tenth. Some texts ask for trouble."""
    texts = request.json["input"]
    if "long" in texts:
        return Canned.json({"error": {"message": "Too long", "code": "context_length_exceeded"}}, status=400)
    more = [1] if "wide" in texts else []
    data = [{"index": index, "embedding": [len(text), 0.1, *more]} for index, text in enumerate(texts)]
    return Canned.json({"model": "m", "data": data, "usage": {"prompt_tokens": 1, "total_tokens": 1}})


@pytest.fixture(autouse=True)
def vendor(write):
    with LoopbackVendor(reply) as vendor:
        write([{"name": "v", "provider": "openai-compatible", "target": "m", "opts": {"base_url": vendor.url}}])
        yield vendor


def test_json_lines_say_where_each_text_is_from(run, write):
    write("one\n\nthree", "a.txt")
    result = run("embed", "v", "a.txt", "-", stdin="\ufeffKöln\x1b\u2028x\r\n".encode())
    records = [json.loads(line) for line in result.out.splitlines()]
    assert [(r["file"], r["line"], r["text"], r["space"]) for r in records] == [
        ("a.txt", 1, "one", "m"),
        ("a.txt", 3, "three", "m"),
        ("-", 1, "Köln\x1b\u2028x", "m"),
    ]
    assert np.float32(records[1]["embedding"]).tolist() == np.float32([5, 0.1]).tolist()
    assert result.out.isascii() and "\x1b" not in result.out
    assert result.err == "modelbay: 3 vectors of 2 dimensions, in the space m. Skipped as blank: a.txt:2\n"


@pytest.mark.parametrize("count", [0, 1, 500])
def test_numpy_reads_the_rows_in_order(run, count):
    lines = "".join("x" * length + "\n" for length in range(1, count + 1)) + "\n"
    assert run("embed", "v", "-o", "out.npy", stdin=lines.encode()).status == 0
    assert [row[0] for row in np.load("out.npy")] == list(range(1, count + 1))
    assert sorted(os.listdir()) == ["catalog.yaml", "out.npy"]


def test_a_blank_line_shifts_rows_only_if_asked(run):
    result = run("embed", "v", "-o", "out.npy", stdin=b"a\n \nb\n")
    assert result.status == 1 and "line 2 is blank" in result.err
    assert os.listdir() == ["catalog.yaml"]
    assert run("embed", "v", "-o", "out.npy", "--skip-blank", stdin=b"a\n \nb\n").status == 0
    assert np.load("out.npy").shape == (2, 2)


@pytest.mark.parametrize(
    ("text", "kept", "words"),
    [
        (b"long", 70, "No vector for line 71. Split what is too long, or pass --truncate"),
        (b"wide", 64, "have 3 at line 65"),
        (b"K\xf6ln", 64, "line 71 is not UTF-8"),
        ("a".encode("utf-16-le"), 64, "line 71 is not UTF-8"),
        (b"x" * 1_000_001, 64, "line 71 has more than 1,000,000 characters"),
    ],
    ids=range(5),
)
def test_a_failure_names_its_line_and_keeps_both_the_old_file_and_the_paid_vectors(run, write, text, kept, words):
    write("old", "out.npy")
    result = run("embed", "v", "-o", "out.npy", stdin=b"a\n" * 70 + text + b"\nb\n")
    assert result.status == 1 and words in result.err and "input" not in result.err.lower()
    assert Path("out.npy").read_text() == "old"
    [partial] = Path().glob("out.npy.*.partial")
    assert len(np.load(partial)) == kept and f"{partial.name} has {kept} vectors, up to line {kept}" in result.err


@pytest.mark.parametrize(
    ("arguments", "status", "words"),
    [
        (["-o", "out.csv"], 2, ".jsonl or .npy"),
        (["-o", "absent/out.npy"], 2, "a folder that exists"),
        (["-o", "./a.jsonl"], 2, "also an input"),
        (["absent.txt"], 1, "absent.txt: No such file"),
    ],
)
def test_mistakes_are_found_before_any_call(run, write, vendor, arguments, status, words):
    write("a\n" * 100, "a.jsonl")
    result = run("embed", "v", "a.jsonl", *arguments)
    assert result.status == status and words in result.err
    assert not vendor.requests


def test_a_terminal_gets_a_progress_bar(spawn, write):
    write("a\n" * 128, "a.txt")
    screen, terminal = pty.openpty()
    with open(screen, "rb", buffering=0) as shown, open(terminal, "wb") as stderr:
        spawn("embed", "v", "a.txt", "-o", "out.jsonl", stderr=stderr).communicate()
        assert b" 50%  64 lines" in shown.read(4096)


def test_tags_reach_a_budget(run, write, vendor):
    entry = {"name": "v", "provider": "openai-compatible", "target": "m", "opts": {"base_url": vendor.url}}
    budgets = {"file": "spend.db", "budgets": [{"per": "tag:customer", "usd": 1, "period": "day"}]}
    models = [entry | {"price": {"input": 1, "output": 0}}]
    write({"providers": ["openai-compatible"], "plugins": {"budget": {"opts": budgets}}, "models": models})
    assert run("embed", "v", "--tag", "customer=c-17", stdin=b"a\n").status == 0
    assert "c-17" in run("budget").out
