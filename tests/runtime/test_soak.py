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
