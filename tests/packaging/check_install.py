"""Install one built wheel into this empty environment, and check that it works with only what it declares.

Usage: python tests/packaging/check_install.py FOLDER_OF_WHEELS TOX_ENVIRONMENT
"""

import importlib
import re
import subprocess
import sys
import sysconfig
import zipfile
from importlib import metadata
from pathlib import Path


def install(name: str, folder: Path) -> None:
    """Our own names are bound to their files: in an index they would be somebody else's."""
    wheels = {wheel.name.partition("-")[0].replace("_", "-"): wheel for wheel in folder.glob("*.whl")}
    for wheel in wheels.values():
        with zipfile.ZipFile(wheel) as archive:
            [fields] = [archive.read(file) for file in archive.namelist() if file.endswith(".dist-info/METADATA")]
        needed = set(re.findall(r"^Requires-Dist: (modelbay[\w-]*)", fields.decode(), re.MULTILINE))
        assert needed <= wheels.keys(), f"{wheel.name} needs {needed - wheels.keys()}, which was not built"
    constraints = Path(sys.prefix, "constraints.txt")
    constraints.write_text("".join(f"{own} @ {wheel.resolve().as_uri()}\n" for own, wheel in wheels.items()))
    command: list[str | Path] = [
        "uv",
        "pip",
        "install",
        "--quiet",
        "--python",
        sys.executable,
        "--constraints",
        constraints,
    ]
    subprocess.run([*command, wheels[name]], check=True)
    importlib.invalidate_caches()


def check(name: str) -> None:
    import modelbay

    for own in metadata.distributions():
        if own.name.startswith("modelbay"):
            assert own.read_text("direct_url.json"), f"{own.name} came from an index"
    distribution = metadata.distribution(name)
    files = distribution.files or []
    assert any(file.name == "py.typed" for file in files), "there is no py.typed"
    assert not any(file.suffix == ".pth" for file in files), "there is a .pth file"

    installed = [*modelbay.installed_providers(), *modelbay.installed_plugins()]
    listed = {plugin.name for plugin in installed if plugin.distribution == name}
    command = Path(sysconfig.get_path("scripts"), "modelbay")
    subprocess.run([command, "providers"], check=True, stdout=subprocess.DEVNULL)
    if name == "modelbay":
        assert not installed, f"the core alone lists {installed}"
        for export in modelbay.__all__:
            getattr(modelbay, export)
        return
    assert listed, "modelbay lists nothing of it"
    with_hooks = [entry_point for entry_point in distribution.entry_points if entry_point.group != "modelbay.commands"]
    assert listed == {entry_point.name for entry_point in with_hooks}, f"modelbay lists {listed}"
    for entry_point in with_hooks:
        assert any(hook.startswith("modelbay_") for hook in dir(entry_point.load())), f"{entry_point} has no hooks"
    for entry_point in distribution.entry_points.select(group="modelbay.commands"):
        assert callable(entry_point.load()), f"{entry_point} is no function"


if __name__ == "__main__":
    short_name = sys.argv[2].partition("-")[2]
    name = "modelbay" if short_name == "core" else f"modelbay-{short_name}"
    install(name, Path(sys.argv[1]))
    check(name)
