import re
from pathlib import Path

import pytest

import modelbay
from support.openai_replies import say

VALUES = {"BASE_URL": "http://127.0.0.1:9/v1", "REGION": "us-east-1"}


def test_the_default_needs_no_key(run):
    assert run("init").out == "Wrote catalog.yaml, with `fast` on the provider embedded.\n"
    assert run("check").status == 0


@pytest.mark.parametrize("provider", [plugin.name for plugin in modelbay.installed_providers()])
def test_it_boots_once_the_variables_that_it_names_are_set(run, monkeypatch, provider):
    assert run("init", "--provider", provider).status == 0
    for variable in re.findall(r"\$\{(\w+)\}", Path("catalog.yaml").read_text()):
        monkeypatch.setenv(variable, next((v for k, v in VALUES.items() if variable.endswith(k)), "some-value"))
    assert run("check")[::2] == (0, "")


def test_from_nothing_to_an_answer(run, vendor, monkeypatch):
    vendor.play(say("Paris"))
    result = run("init", "--provider", "openai-compatible", "--target", "a: #b", "--env", "dev")
    assert "set OPENAI_COMPATIBLE_BASE_URL and OPENAI_COMPATIBLE_API_KEY." in result.err
    monkeypatch.setenv("OPENAI_COMPATIBLE_BASE_URL", vendor.url)
    monkeypatch.setenv("OPENAI_COMPATIBLE_API_KEY", "key")
    assert run("ask", "fast", "Hi", "--env", "dev").out == "Paris\n"
    assert vendor.requests[0].json["model"] == "a: #b"


def test_it_never_overwrites(run, write):
    write("mine")
    result = run("init")
    assert (result.status, Path("catalog.yaml").read_text()) == (1, "mine") and "exists already" in result.err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [(["--provider", "opnai"], "Did you mean 'openai'?"), (["--catalog", "no/such"], "no/such")],
)
def test_mistakes_write_nothing(run, arguments, message):
    result = run("init", *arguments)
    assert (result.status, list(Path().iterdir())) == (1, []) and message in result.err
