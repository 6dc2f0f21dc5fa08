"""Installs the lab's two distributions for the length of a run, so that the lab needs no setup and leaves nothing."""

import shutil
import sys
import tempfile
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

PROJECTS = Path(__file__).with_name("plugins")


@contextmanager
def installed(project: str) -> Iterator[None]:
    """Lay out a project's module and metadata as an installer does, in a temporary folder on `sys.path`."""
    source = PROJECTS / project
    declared = tomllib.loads((source / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    name, version = declared["name"], declared["version"]
    module = name.replace("-", "_")
    with tempfile.TemporaryDirectory() as site:
        shutil.copy(source / f"{module}.py", site)
        info = Path(site, f"{module}-{version}.dist-info")
        info.mkdir()
        (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n")
        (info / "entry_points.txt").write_text(
            "".join(
                f"[{group}]\n{entry} = {target}\n"
                for group, entries in declared["entry-points"].items()
                for entry, target in entries.items()
            )
        )
        sys.path.insert(0, site)
        try:
            yield
        finally:
            sys.path.remove(site)
