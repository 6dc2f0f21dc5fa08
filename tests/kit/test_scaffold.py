"""`modelbay new-plugin`: what it writes installs, is discovered, passes its own tests and answers."""

import subprocess
import sys

import pytest

import modelbay
from modelbay.testing import Canned, Recording, load_recordings, new_plugin
from support.environments import install_beside, new_environment, run, uv


def test_from_the_command_to_a_call_in_a_new_environment(tmp_path, vendor, monkeypatch):
    programs = new_environment(tmp_path)
    run(programs / "modelbay", "new-plugin", "acme", cwd=tmp_path)
    project = tmp_path / "modelbay-acme"
    # modelbay is installed already, so no index is asked for it.
    uv("pip", "install", "--python=env", "--no-deps", project, cwd=tmp_path)
    uv("pip", "check", "--python=env", cwd=tmp_path)

    assert "modelbay-acme" in run(programs / "modelbay", "providers", cwd=tmp_path)
    summary = run(programs / "pytest", "-q", cwd=project).splitlines()[-1]
    assert summary.startswith("21 passed in ")
    run(programs / "modelbay", "check", "--offline", cwd=project)

    catalog = project / "catalog.yaml"
    catalog.write_text(f"{catalog.read_text()}    base_url: {vendor.url}\n")
    monkeypatch.setenv("ACME_API_KEY", "made-up-key")
    made_up = {recording.name: recording for recording in load_recordings(project / "tests/recordings")}
    vendor.play(lambda request: made_up["stream" if request.json["stream"] else "plain"].canned())
    assert run(programs / "modelbay", "ask", "fast", "Hello", cwd=project).strip() == "Bonjour, ça va ?"
    assert vendor.requests[0].headers["authorization"] == "Bearer made-up-key"

    vendor.play(Canned.json({"error": {"message": "wrong key"}}, 401))
    refused = subprocess.run([programs / "python", "tests/record.py"], cwd=project, capture_output=True, text=True)
    assert refused.returncode == 1 and "wrong key" in refused.stderr
    assert load_recordings(project / "tests/recordings") == list(made_up.values())

    order = ("plain", "stream", "tool_call", "tool_call_stream", "token_limit")
    vendor.play(*(made_up[name].canned() for name in order))
    run(programs / "python", "tests/record.py", cwd=project)
    for name in order:
        recorded = Recording.load(project / f"tests/recordings/{name}.json")
        assert recorded.source.startswith("recorded from acme")
        assert recorded.expected == made_up[name].expected


def test_a_name_of_several_words_is_spelt_to_suit_each_place(tmp_path, monkeypatch):
    project = new_plugin("big-co_2", tmp_path)
    assert project == tmp_path / "modelbay-big-co-2"
    files = [path for path in project.rglob("*") if path.is_file()]
    assert not [path for path in files if "acme" in f"{path.relative_to(project)} {path.read_text()}".lower()]
    assert (project / "src/modelbay_big_co_2/py.typed") in files
    assert (project / ".gitignore") in files
    install_beside(project, tmp_path / "site")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "site"))
    assert "21 passed" in run(sys.executable, "-m", "pytest", "-q", cwd=project)


@pytest.mark.parametrize("name", ["", "Acme", "1st", "a b", "../up", "a--b", "a-", "é", "a\n", "a" * 41, "modelbay-x"])
def test_a_bad_name_writes_nothing(tmp_path, name):
    with pytest.raises(modelbay.UsageError, match="such as acme"):
        new_plugin(name, tmp_path)
    assert list(tmp_path.iterdir()) == []


def test_an_existing_folder_is_left_alone(tmp_path):
    (new_plugin("acme", tmp_path) / "README.md").write_text("mine")
    with pytest.raises(modelbay.UsageError, match="exists already"):
        new_plugin("acme", tmp_path)
    assert (tmp_path / "modelbay-acme/README.md").read_text() == "mine"
    with pytest.raises(modelbay.UsageError, match="cannot make"):
        new_plugin("acme", tmp_path / "absent")
