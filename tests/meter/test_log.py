import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from modelbay import Attempt, CallRecord, Meter, Policy, Usage, UsageError
from modelbay._meter import Ledger, LogReader
from modelbay.testing import Canned, FakeLlm
from support import acme

WRITER = """
import sys, modelbay, modelbay.testing
meter = modelbay.Meter(sys.argv[1], list_prices=False)
llm = modelbay.testing.FakeLlm("Hi").configure(modelbay.Policy(name=sys.argv[2] * 5000), observers=[meter])
print(flush=True)
input()
for _ in range(300):
    llm.generate("Hi")
"""


@pytest.fixture
def log(tmp_path):
    return tmp_path / "usage.jsonl"


def read(log):
    with log.open("rb") as file:
        reader = LogReader(file, log.name)
        return list(reader), reader


def logging_llm(log):
    return FakeLlm("Hi").configure(Policy(), observers=[Meter(log, list_prices=False)])


def test_the_log_adds_up_to_the_meter_and_holds_no_text(boot_acme, vendor, log):
    vendor.play(Canned.json({"error": {"message": "private words"}}, 500), acme.answer("private words"))
    entry = acme.entry(vendor, owner="support", price={"input": 1, "output": 2})
    catalog = [entry, entry | {"name": "spare"}, {"name": "safe", "fallback": ["fast", "spare"]}]
    boot_acme(catalog, observers=[meter := Meter(log)]).get("safe").generate("private words")
    ledger = Ledger()
    ledger.add(*read(log)[0])
    assert ledger.total() == meter.total()
    assert "private" not in log.read_text() and acme.KEY not in log.read_text()
    sample = json.loads(Path(__file__).with_name("usage-v1.jsonl").read_text().splitlines()[0])
    assert json.loads(log.read_text()).keys() == {*sample, "mode"}


def test_several_processes_share_a_file(log):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    writers = [subprocess.Popen([sys.executable, "-c", WRITER, log, name], **pipes) for name in "abc"]
    for writer in writers:
        writer.stdout.readline()
    for writer in writers:
        writer.stdin.write(b"\n")
        writer.stdin.flush()
    for writer in writers:
        writer.communicate()
    calls, reader = read(log)
    assert (len(calls), reader.damaged, reader.torn) == (900, 0, False)


def test_a_line_torn_by_a_crash_does_not_spoil_the_next(log):
    log.write_text('{"v":1,"at":')
    logging_llm(log).generate("Hi")
    calls, reader = read(log)
    assert (len(calls), reader.damaged) == (1, 1)


def test_the_file_may_be_rotated(log):
    llm = logging_llm(log)
    llm.generate("Hi")
    old = log.rename(log.with_suffix(".1"))
    llm.generate("Hi")
    assert len(read(old)[0]) == len(read(log)[0]) == 1


def test_a_bad_path_fails_at_once_and_a_later_fault_fails_no_call(log, caplog):
    with pytest.raises(UsageError, match="cannot write the usage log"):
        Meter(log / "below")
    llm = logging_llm(log)
    log.unlink()
    log.mkdir()
    assert llm.generate("Hi").text == "Hi"
    assert llm.observers[0].total().calls == 1 and "Meter failed" in caplog.text


def test_a_pipe_is_refused_with_the_reason(log):
    os.mkfifo(log)
    with pytest.raises(UsageError, match="must be a file, not a pipe"):
        Meter(log)


def test_attempts_have_their_entry_and_skips_are_logged_but_not_counted(boot_acme, vendor, log):
    vendor.play(acme.answer())
    blind = acme.entry(vendor, name="blind", capabilities={"sampling": False})
    catalog = [blind, acme.entry(vendor), {"name": "safe", "fallback": ["blind", "fast"]}]
    llm = boot_acme(catalog, observers=[meter := Meter(log)]).get("safe")
    llm.generate("Hi", temperature=1, tags={"customer": "c-17"})
    line = json.loads(log.read_text())
    assert (line["v"], line["tags"]) == (2, {"customer": "c-17"})
    assert [(a["name"], a["outcome"]) for a in line["attempts"]] == [("blind", "skipped"), ("fast", "ok")]
    assert (meter.total().attempts, meter.total().without_usage) == (1, 0)


def test_a_request_that_version_1_shows_as_turned_down_lacks_no_usage(log):
    sample = Path(__file__).with_name("usage-v1.jsonl").read_text().splitlines()[-1]
    log.write_text(sample.replace("CallTimeoutError", "RateLimitError"))
    ledger = Ledger()
    ledger.add(*read(log)[0])
    assert (ledger.total().attempts, ledger.total().without_usage) == (1, 0)


def test_a_call_of_very_many_batches_is_read_back_whole(log):
    attempts = (Attempt("vectors", "acme", "m", "ok", 0, 0, Usage(1), request_id="r" * 200),) * 40_000
    names = {"name": "vectors", "provider": "acme", "model": "m", "mode": "embed", "outcome": "ok"}
    Meter(log, list_prices=False).on_call(CallRecord(**names, started=0, seconds=1, attempts=attempts))
    ledger = Ledger()
    for call in read(log)[0]:
        ledger.add(call)
    assert (ledger.total().calls, ledger.total().input_tokens) == (1, 40_000)
