"""What users install: built wheels, and the repository by its git URL, each in a new environment elsewhere."""

import shutil
import subprocess
import sys
import tomllib
import zipfile

import pytest

from support.servers import ROOT, model_folder, program

PROJECTS = [ROOT, *sorted(project.parent for project in ROOT.glob("plugins/*/pyproject.toml"))]
UV = [sys.executable, "-m", "uv", "--quiet"]


def run(*command, cwd):
    result = subprocess.run(command, cwd=cwd, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return result


def read_toml(path):
    return tomllib.loads(path.read_text(encoding="utf-8"))


@pytest.fixture(scope="module")
def wheels(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheels")
    for project in PROJECTS:
        run(sys.executable, "-m", "hatchling", "build", "--target=wheel", f"--directory={folder}", cwd=project)
    return {wheel.name.partition("-")[0]: wheel for wheel in folder.glob("*.whl")}


def assert_it_answers(folder):
    shutil.copy(ROOT / "catalog.yaml", folder)
    answer = run(folder / "env/bin/modelbay", "ask", "fast", "What is the capital of France?", cwd=folder)
    assert "Paris" in answer.stdout
    assert "mistralrs" not in answer.stderr
    where = run(folder / "env/bin/python", "-c", "import modelbay; print(modelbay.__file__)", cwd=folder)
    assert where.stdout.startswith(str(folder))


def test_a_wheel_holds_its_typed_package_and_nothing_that_runs_by_itself(wheels):
    assert len(wheels) == len(PROJECTS)
    for package, wheel in wheels.items():
        with zipfile.ZipFile(wheel) as archive:
            files = [file for file in archive.namelist() if ".dist-info/" not in file]
        assert f"{package}/py.typed" in files
        assert [file for file in files if file.endswith(".pth") or not file.startswith(f"{package}/")] == []


def test_the_install_matrix_has_every_distribution():
    _, listed = read_toml(ROOT / "tox.toml")["env_list"][1]["product"]
    names = {read_toml(project / "pyproject.toml")["project"]["name"] for project in PROJECTS}
    assert set(listed) == {name.partition("-")[2] or "core" for name in names}


@pytest.mark.server
def test_from_wheels_with_uv(wheels, tmp_path):
    model_folder()
    run(*UV, "venv", "--python", sys.executable, "env", cwd=tmp_path)
    run(*UV, "pip", "install", "--python", "env", wheels["modelbay"], wheels["modelbay_embedded"], cwd=tmp_path)
    assert_it_answers(tmp_path)


@pytest.mark.server
def test_from_a_git_url_with_pip(tmp_path):
    model_folder()
    # A repository of its own, so that what is tested is the working tree and not the last commit.
    repository = tmp_path / "repository.git"
    git = [program("git"), f"--git-dir={repository}"]
    run(*git, "init", "--bare", cwd=tmp_path)
    git += [f"--work-tree={ROOT}", "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    run(*git, "add", "pyproject.toml", "README.md", "LICENSE", "core", "plugins", cwd=ROOT)
    run(*git, "commit", "--no-gpg-sign", "--no-verify", "--message=Snapshot", cwd=ROOT)

    url = f"git+{repository.as_uri()}"
    run(sys.executable, "-m", "venv", "env", cwd=tmp_path)
    run(tmp_path / "env/bin/pip", "install", "--no-compile", url, f"{url}#subdirectory=plugins/embedded", cwd=tmp_path)
    assert_it_answers(tmp_path)
