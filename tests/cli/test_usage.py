import gzip
import random
import tracemalloc
from pathlib import Path

import pytest

#: Made up, and never to be rewritten: every later release must read it.
SAMPLE = Path(__file__).parents[1] / "meter" / "usage-v1.jsonl"
LOG = SAMPLE.read_bytes()
LINES = LOG.splitlines(keepends=True)


@pytest.fixture
def usage(run):
    def usage(data, *options, name="usage.jsonl"):
        Path(name).write_bytes(data)
        return run("usage", name, *options)

    return usage


def test_version_1_is_summed_with_unknowns_kept_apart(run):
    assert run("usage", SAMPLE).out.splitlines() == [
        "NAME        MODEL  CALLS  FAILED  ATTEMPTS  INPUT  CACHED  OUTPUT         USD  NO-USAGE  NO-PRICE",
        "fast        spare      1       0         1    500       ?      50    0.002000         -         -",
        "fast        small      2       1         3  1,500     400     200  >=0.001500         1         -",
        "globex/own  tuned      1       0         1     30       ?       7           ?         -         1",
        "total                  4       1         5  2,030     400     257  >=0.003500         1         1",
    ]


def test_groups_and_periods(run):
    groups = run("usage", SAMPLE, "--by", "owner,tenant", "--json").json["groups"]
    assert [(g["owner"], g["tenant"], g["calls"], g["cost"]) for g in groups] == [
        ("support", None, 3, 0.0035),
        (None, "globex", 1, None),
    ]
    assert run("usage", SAMPLE, "--since", "2026-12-01", "--before", "2026-12-02", "--json").json["total"]["calls"] == 2
    assert run("usage", SAMPLE, "--by", "team").status == 2


def test_a_file_that_is_named_twice_counts_once(run):
    Path("current.jsonl").symlink_to(SAMPLE)
    assert run("usage", SAMPLE, "current.jsonl", SAMPLE, "--json").json["total"]["calls"] == 4


def test_several_files_gzip_and_standard_input(run):
    Path("old.jsonl.gz").write_bytes(gzip.compress(LOG))
    assert run("usage", SAMPLE, "old.jsonl.gz", "-", "--json", stdin=LOG).json["total"]["calls"] == 12


@pytest.mark.parametrize(
    "data",
    [
        b"\xef\xbb\xbf" + LOG,
        LOG.replace(b"\n", b"\r\n\r\n"),
        LOG.rstrip(),
        LOG.replace(b'"seconds"', b'"a_later_field":[1],"seconds"'),
        LOG.replace(b":1000,", b":1000.0,").replace(b":500,", b':"500",').replace(b'"v":1', b'"v":1.0'),
    ],
    ids=["bom", "crlf", "no-last-newline", "new-field", "through-a-data-frame"],
)
def test_harmless_differences(run, usage, data):
    assert usage(data) == run("usage", SAMPLE)


def test_a_torn_last_line_is_left_out(usage):
    result = usage(LOG[:-40], "--json")
    assert (result.status, result.json["total"]["calls"], result.json["unread_lines"]) == (0, 3, 1)
    assert "last line, which is incomplete" in result.err and "damaged" not in result.err


@pytest.mark.parametrize(
    "line",
    [LINES[0][:50], b"\xff\x00", b"[]", LINES[0].replace(b"1000", b"-1").rstrip(), b"[" * 100_000, b"x" * 25_000_000],
    ids=["cut", "binary", "list", "negative", "deep", "long"],
)
def test_a_damaged_line_is_reported_and_costs_no_other(usage, line):
    result = usage(LINES[0] + line + b"\n" + LINES[1], "--json")
    assert result.json["total"]["calls"] == 2
    assert "usage.jsonl:2: this line is damaged" in result.err and "1 damaged line." in result.err


@pytest.mark.parametrize(
    ("data", "name", "message"),
    [
        (LOG + b'{"v":3,"other":"form"}\n', "u", "u:5: this line is of version 3"),
        (b"name,cost\nfast,1\n", "u", "no line of this file is from a usage log"),
        (LOG.replace(b"\n", b"\r"), "u", "Line 1: it is not one JSON object"),
        (gzip.compress(LOG)[:-20], "u.gz", "cannot unpack"),
    ],
    ids=["newer", "csv", "cr", "cut-gzip"],
)
def test_what_cannot_be_summed_is_refused(usage, data, name, message):
    result = usage(data, name=name)
    assert (result.status, result.out) == (1, "") and message in result.err


def test_empty_and_missing_files(run, usage):
    assert usage(b"") == (0, "No calls.\n", "")
    assert run("usage", "absent.jsonl") == (1, "", "modelbay: absent.jsonl: No such file or directory\n")


def test_names_cannot_drive_the_terminal(usage):
    assert "\\x1b[2J\\nx" in usage(LOG.replace(b"tuned", b"\\u001b[2J\\nx")).out


def test_columns_line_up_after_wide_and_combining_characters(usage):
    name = "\u8868e\u0301xx"
    assert usage(LOG.replace(b"tuned", name.encode())).out == usage(LOG).out.replace("tuned", name)


def test_any_damage_leaves_every_line_counted_or_reported(usage):
    chance = random.Random(4)
    for _ in range(40):
        line = bytearray(LINES[1])
        start = chance.randrange(8, len(line) - 2)
        line[start : start + 1] = chance.choice([b"", b'"', b"{", b"\xff", b"-", b"e999", b"null"])
        result = usage(LINES[0] + line + LINES[2], "--json").json
        assert result["total"]["calls"] + result["unread_lines"] == 3


def test_a_large_file_is_streamed(run):
    Path("big.jsonl").write_bytes(LOG * 2500)
    run("usage", SAMPLE)
    tracemalloc.start()
    result = run("usage", "big.jsonl", "--json")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert result.json["total"]["calls"] == 10_000 and peak < 1_000_000
