"""The tutorial's files build, install, pass the suite and answer, and the two references leave nothing out."""

import re
import subprocess
import sys

import pytest

import modelbay.wire
from modelbay._plugins import _hookspecs
from modelbay.testing import Canned
from support.environments import install_beside, run
from support.servers import ROOT

TUTORIAL = (ROOT / "docs/writing-an-adapter.md").read_text(encoding="utf-8")


@pytest.fixture
def project(tmp_path):
    project = tmp_path / "quill"
    project.mkdir()
    for name, text in re.findall(r'```\w+ title="(.+?)"\n(.*?)```', TUTORIAL, re.DOTALL):
        (project / name).write_text(text, encoding="utf-8")
    return project


@pytest.fixture
def install(project, tmp_path, monkeypatch):
    def install():
        install_beside(project, tmp_path / "site")
        monkeypatch.setenv("PYTHONPATH", str(tmp_path / "site"))

    return install


def test_the_adapter_passes_the_suite_and_answers(project, install, vendor, tmp_path):
    install()
    assert "17 passed" in run(sys.executable, "-m", "pytest", "-q", cwd=project)

    [catalog] = re.findall(r"```yaml\n(.*?)```", TUTORIAL, re.DOTALL)
    catalog = catalog.replace('"env:QUILL_API_KEY"', f'"literal:made-up", base_url: "{vendor.url}"')
    (tmp_path / "catalog.yaml").write_text(catalog)
    vendor.play(Canned.json({"text": "Hi there", "end": {"why": "done", "read": 3, "wrote": 2}}))
    code = "import modelbay; print(modelbay.load().get('fast').generate('Hello', max_tokens=50).text)"
    assert run(sys.executable, "-c", code, cwd=tmp_path) == "Hi there\n"
    assert vendor.requests[0].json == {
        "model": "quill-1",
        "turns": [{"role": "user", "text": "Hello"}],
        "limit": 50,
        "stream": False,
    }


def test_the_suggested_mistake_fails_with_the_quoted_line(project, install):
    before, after, finding = re.search(r"change `(.+?)` to `(.+?)`:\n\n```text\n(.+)", TUTORIAL).groups()
    source = project / "modelbay_quill.py"
    source.write_text(source.read_text().replace(before, after))
    install()
    result = subprocess.run([sys.executable, "-m", "pytest", "-k", "renamed"], cwd=project, capture_output=True)
    assert finding in result.stdout.decode()


def test_the_toolkit_reference_has_every_name():
    assert [name for name in modelbay.wire.__all__ if not re.search(rf"`{name}\b", TUTORIAL)] == []


def test_the_hook_reference_has_an_example_of_every_hook():
    page = (ROOT / "docs/hooks.md").read_text(encoding="utf-8")
    assert set(re.findall(r"def (modelbay_\w+)", page)) >= {name for name in vars(_hookspecs) if "modelbay_" in name}
