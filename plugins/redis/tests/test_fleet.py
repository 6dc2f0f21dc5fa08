"""Four real processes and a real store, measured at the vendor."""

import contextlib
import json
import subprocess
import sys
import time

import pytest

pytestmark = pytest.mark.server

#: For each line "CALLS TIMEOUT" it makes so many calls, eight at a time, and prints how many were answered.
WORKER = """
import sys
from concurrent.futures import ThreadPoolExecutor
import modelbay

modelbay.LimitStore.window = float(sys.argv[2])

def call(timeout):
    try:
        return llm.generate("Hello", timeout=timeout).text == "a"
    except modelbay.RateLimitError:
        return False

with modelbay.load(sys.argv[1]) as registry, ThreadPoolExecutor(8) as threads:
    llm = registry.get("a")
    print(0, flush=True)
    for line in sys.stdin:
        calls, timeout = map(int, line.split())
        print(sum(threads.map(call, [timeout] * calls)), flush=True)
"""


class Fleet:
    def __init__(self, stack, folder, window):
        self.logs = [folder / f"log{number}" for number in range(4)]
        command = [sys.executable, "-W", "error", "-c", WORKER, folder / "catalog.yaml", str(window)]
        self.workers = []
        for log in self.logs:
            with log.open("w") as errors:
                worker = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=errors)
            self.workers.append(stack.enter_context(worker))
            stack.callback(worker.kill)
        self.answered()

    def start(self, calls, timeout):
        for worker in self.workers:
            worker.stdin.write(f"{calls} {timeout}\n".encode())
            worker.stdin.flush()

    def answered(self):
        return sum(int(worker.stdout.readline()) for worker in self.workers)

    def logged(self, words):
        return [log.read_text().count(words) for log in self.logs]


@pytest.fixture
def fleet(catalog, valkey, tmp_path):
    with contextlib.ExitStack() as stack:

        def fleet(limits, window=61):
            (tmp_path / "catalog.yaml").write_text(json.dumps(catalog(valkey.url, limits)))
            return Fleet(stack, tmp_path, window)

        yield fleet


def wait_for(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def test_four_processes_send_exactly_what_one_minute_allows(fleet, vendor):
    workers = fleet({"requests_per_minute": 25})
    workers.start(20, timeout=30)
    assert workers.answered() == len(vendor.requests) == 25
    assert workers.logged("limit store") == [0] * 4


def test_no_call_is_lost_when_the_store_is_killed_and_restarted(fleet, vendor, valkey):
    limit, window = 12, 1.0
    workers = fleet({"requests_per_minute": limit}, window)
    workers.start(30, timeout=120)
    wait_for(lambda: len(vendor.requests) > limit)
    valkey.kill()
    wait_for(lambda: workers.logged("is unavailable") == [1] * 4)
    valkey.start()
    wait_for(lambda: workers.logged("is back") == [1] * 4)
    assert workers.answered() == len(vendor.requests) == 120

    vendor.requests.clear()
    started = time.monotonic()
    workers.start(9, timeout=120)
    assert workers.answered() == 36
    # Each process is within the limit by itself, so only sharing can have spread these over three windows.
    for index, request in enumerate(vendor.requests):
        assert request.at - started >= index // limit * window - 0.01
    assert workers.logged("limit store") == [2] * 4
