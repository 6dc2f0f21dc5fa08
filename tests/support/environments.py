"""New virtual environments that hold modelbay as built from this checkout."""

import subprocess
import sys

from support.servers import ROOT


def run(*command, cwd):
    result = subprocess.run(command, cwd=cwd, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def build_wheel(project, folder):
    run(sys.executable, "-m", "hatchling", "build", "--target=wheel", f"--directory={folder}", cwd=project)
    [wheel] = folder.glob("*.whl")
    return wheel


def uv(*arguments, cwd):
    return run(sys.executable, "-m", "uv", "--quiet", *arguments, cwd=cwd)


def install_beside(project, folder):
    """Install `project` alone in `folder`, for PYTHONPATH, with no index."""
    wheel = build_wheel(project, folder / "wheels" / project.name)
    uv(
        "pip",
        "install",
        "--offline",
        "--no-deps",
        f"--python={sys.executable}",
        f"--target={folder}",
        wheel,
        cwd=folder,
    )


def new_environment(folder):
    """The `bin` folder of an environment with modelbay and pytest. Only their dependencies come from an index."""
    wheel = build_wheel(ROOT, folder / "wheels")
    uv("venv", f"--python={sys.executable}", "env", cwd=folder)
    uv("pip", "install", "--python=env", f"{wheel}[testing]", cwd=folder)
    return folder / "env" / "bin"
