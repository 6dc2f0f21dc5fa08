import json
import subprocess
import sys
from pathlib import Path

import pytest

SAMPLES = Path(__file__).with_name("samples.py")


def check(*command, cwd):
    pytest.importorskip(command[0])
    done = subprocess.run([sys.executable, "-m", *command], cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_mypy():
    check("mypy", "--strict", "--follow-imports=silent", SAMPLES, cwd=SAMPLES.parents[2])


def test_pyright(tmp_path):
    """basedpyright is pyright packaged with its own Node.js, so that it downloads nothing."""
    rules = {
        "typeCheckingMode": "standard",
        "enableTypeIgnoreComments": True,
        "reportUnnecessaryTypeIgnoreComment": True,
    }
    (tmp_path / "pyrightconfig.json").write_text(json.dumps(rules))
    (tmp_path / SAMPLES.name).write_bytes(SAMPLES.read_bytes())
    check("basedpyright", "--pythonpath", sys.executable, cwd=tmp_path)
