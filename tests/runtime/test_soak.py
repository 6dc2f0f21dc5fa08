import re
import subprocess
import sys
from pathlib import Path

import pytest

SOAK = Path(__file__).parents[2] / "benchmarks" / "soak.py"


@pytest.mark.skipif(sys.platform != "linux", reason="the soak reads its memory and sockets from /proc")
def test_a_short_soak_runs_clean():
    arguments = ["--calls", "4000", "--in-flight", "200", "--stall-seconds", "0.5", "--seed", "7"]
    done = subprocess.run([sys.executable, "-W", "error", SOAK, *arguments], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, ""), done.stdout
    for outcome in ("right answer", "cancelled", "DriftError", "TruncatedStreamError"):
        assert re.search(rf"\d  {outcome}\n", done.stdout)


@pytest.mark.skipif(sys.platform != "linux", reason="the soak reads its memory from /proc")
def test_a_short_soak_through_the_gateway_runs_clean():
    command = [sys.executable, SOAK.with_name("gateway_soak.py"), "--calls", "3000", "--in-flight", "100"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, ""), done.stdout
    for outcome in ("right answer", "cancelled", "error event", "status 502", "reloads"):
        assert re.search(rf"[1-9]\d*  {outcome}\n", done.stdout)
