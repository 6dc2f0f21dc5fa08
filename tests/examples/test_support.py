"""One agent tree in three environments, run as its users run it."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from modelbay._agents import AgentFiles
from modelbay._registry import Boot, NamesOnly
from modelbay.testing import Canned, LoopbackVendor
from support import google_wire
from support.google_tokens import key_file, token_server
from support.openai_replies import say
from support.servers import model_folder

EXAMPLE = Path(__file__).parents[2] / "examples" / "support"


def run(folder, env, **variables):
    command = [sys.executable, folder / "main.py", "My invoice is wrong.", "--env", env]
    inherited = {key: value for key, value in os.environ.items() if key not in ("OPENAI_API_KEY", "VERTEX_CREDENTIALS")}
    return subprocess.run(command, env=inherited | variables, capture_output=True, text=True, check=False)


def edit(path, old, new):
    text = path.read_text()
    assert text.count(old) == 1
    path.write_text(text.replace(old, new))


def logged(result):
    """The name and the real model of each call."""
    assert result.returncode == 0, result.stderr
    calls = [line.split("'") for line in result.stderr.splitlines() if line.startswith("call ")]
    return [(call[1], call[3]) for call in calls]


class Production:
    """A copy of the example whose vendors are on loopback."""

    def __init__(self, folder, vertex, openai, tokens):
        self.vertex, self.openai = vertex, openai
        self.catalog = shutil.copytree(EXAMPLE, folder / "support") / "base.yaml"
        edit(self.catalog, "      location:", f"      base_url: {vertex.url}\n      location:")
        edit(self.catalog, "      api_key:", f"      base_url: {openai.url}/v1\n      api_key:")
        self.secrets = {"VERTEX_CREDENTIALS": key_file(folder, tokens.url).read_text(), "OPENAI_API_KEY": "made-up"}

    def run(self):
        return run(self.catalog.parent, "prod", **self.secrets)


@pytest.fixture
def prod(tmp_path):
    with (
        LoopbackVendor(google_wire.saying(google_wire.answer("From Vertex"))) as vertex,
        LoopbackVendor(say("From OpenAI")) as openai,
        token_server() as tokens,
    ):
        yield Production(tmp_path, vertex, openai, tokens)


@pytest.mark.server
def test_dev_answers_on_a_real_local_model():
    result = run(EXAMPLE, "dev", DEV_MODEL=str(model_folder()), DEV_MAX_TOKENS="4")
    assert {model for _, model in logged(result)} == {str(model_folder())}
    assert result.stdout.rpartition("Summary:")[2].strip()


def test_prod_answers_from_vertex_and_logs_the_real_models(prod):
    result = prod.run()
    flash = ("fast", "gemini-3.5-flash")
    assert logged(result) == [flash, ("reasoning", "gemini-3.8-flash"), flash]
    assert result.stdout == "Answer: From Vertex\nSummary: From Vertex\n"
    assert "Sum up" in str(prod.vertex.requests[2].json["systemInstruction"]) and prod.openai.requests == []


def test_prod_falls_back_to_openai(prod):
    prod.vertex.play(Canned.json(google_wire.failure(503, "UNAVAILABLE", "overloaded"), 503))
    result = prod.run()
    assert [model for _, model in logged(result)] == ["gpt-5.6-luna", "gpt-5.6-sol", "gpt-5.6-luna"]
    assert result.stdout == "Answer: From OpenAI\nSummary: From OpenAI\n"


def test_an_answer_that_was_cut_off_is_marked(prod):
    reply = google_wire.answer("From")
    reply["candidates"][0]["finishReason"] = "MAX_TOKENS"
    prod.vertex.play(Canned.json(reply))
    assert prod.run().stdout.startswith("Answer: From [unfinished: max_tokens]\n")


def test_prod_fails_at_boot_without_even_the_fallbacks_secret(prod):
    del prod.secrets["OPENAI_API_KEY"]
    result = prod.run()
    assert (result.returncode, result.stdout, prod.vertex.requests) == (1, "", [])
    assert "env:OPENAI_API_KEY" in result.stderr and "Traceback" not in result.stderr


def test_one_line_moves_fast_and_the_agent_that_inherits_it(prod):
    edit(prod.catalog, "gemini-3.5-flash", "gemini-next")
    assert [model for _, model in logged(prod.run())] == ["gemini-next", "gemini-3.8-flash", "gemini-next"]
    assert "/models/gemini-next:" in prod.vertex.requests[0].path


@pytest.mark.parametrize("env", ["dev", "staging", "prod"])
def test_each_catalog_has_the_agents_models(env):
    boot = Boot(EXAMPLE / f"catalog-{env}.yaml", offline=True)
    assert boot.problems + AgentFiles(EXAMPLE, NamesOnly(boot.catalog.names)).problems == []


@pytest.mark.filterwarnings("ignore")  # ADK warns of its own deprecated and experimental parts
def test_adk_loads_the_same_files():
    from_config = pytest.importorskip("google.adk.agents.config_agent_utils").from_config
    root = from_config(str(EXAMPLE / "agents" / "root_agent.yaml"))
    agents = [(agent.name, agent.model) for agent in (root, *root.sub_agents)]
    assert agents == [("router", "fast"), ("resolver", "reasoning"), ("summariser", "")]
