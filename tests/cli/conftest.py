import io
import json
import os
import subprocess
import sys
from typing import NamedTuple

import pytest

from modelbay._cli import main


class Result(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("MODELBAY_CATALOG", "MODELBAY_ENV"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def write(tmp_path):
    """Writes text, or data as JSON, to the catalog or another file."""

    def write(content, name="catalog.yaml"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content if isinstance(content, str) else json.dumps(content, indent=1), encoding="utf-8")

    return write


@pytest.fixture
def run(monkeypatch, capsys):
    """Runs the command's entry point in this process."""

    def run(*arguments, stdin=b""):
        monkeypatch.setattr(sys, "argv", ["modelbay", *map(str, arguments)])
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin)))
        with pytest.raises(SystemExit) as ended:
            main()
        return Result(ended.value.code or 0, *capsys.readouterr())

    return run


@pytest.fixture
def spawn():
    """Starts `python -m modelbay` as a process of its own."""

    def spawn(*arguments, python=(), stdin=subprocess.DEVNULL, stderr=subprocess.PIPE, **variables):
        command = [sys.executable, *python, "-m", "modelbay", *arguments]
        pipes = {"stdin": stdin, "stdout": subprocess.PIPE, "stderr": stderr}
        return subprocess.Popen(command, env=os.environ | variables, text=True, **pipes)

    return spawn


@pytest.fixture
def install(write, tmp_path, monkeypatch):
    """Puts a distribution of one module on the path, with an entry point called `name`."""
    modules = []

    def install(distribution, name, source, group="modelbay.providers"):
        modules.append(module := distribution.replace("-", "_"))
        write(source, f"site/{module}.py")
        write(f"Name: {distribution}\nVersion: 1.2\n", f"site/{module}-1.2.dist-info/METADATA")
        write(f"[{group}]\n{name} = {module}\n", f"site/{module}-1.2.dist-info/entry_points.txt")
        monkeypatch.syspath_prepend(tmp_path / "site")

    yield install
    for module in modules:
        sys.modules.pop(module, None)
