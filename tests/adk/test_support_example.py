"""The example's agent files, unchanged, on ADK's runner."""

import pytest
from google.adk.agents.config_agent_utils import from_config

import modelbay
from modelbay.adk import install
from support.adk_runs import run, text_of
from support.chat_vendor import calls, entry, says
from support.servers import MODEL, ROOT, llama_server, model_folder

AGENTS = str(ROOT / "examples" / "support" / "agents" / "root_agent.yaml")
TICKET = "My printer will not turn on."


@pytest.fixture(scope="module")
def server():
    with llama_server() as server:
        yield server


@pytest.mark.server
@pytest.mark.parametrize(("name", "model"), [("router", "fast"), ("resolver", "reasoning"), ("summariser", "fast")])
async def test_each_agent_answers_on_a_real_model(boot, server, stream, name, model):
    opts = {"base_url": server.url, "api_key": f"literal:{server.key}"}
    keys = {"provider": "local", "target": MODEL, "opts": opts, "settings": {"temperature": 0, "max_tokens": 16}}
    with install(boot([{"name": "fast", **keys}, {"name": "reasoning", **keys}])):
        *fragments, whole = await run(from_config(AGENTS).find_agent(name), TICKET, stream=stream)
    assert (whole.author, whole.custom_metadata["modelbay"]["served_by"]) == (name, model)
    assert text_of(whole).strip() and whole.usage_metadata.candidates_token_count > 0
    assert "".join(map(text_of, fragments)) == (text_of(whole) if stream else "")


@pytest.mark.server
async def test_the_dev_catalog_serves_the_router(monkeypatch, stream):
    monkeypatch.setenv("DEV_MODEL", str(model_folder()))
    monkeypatch.setenv("DEV_MAX_TOKENS", "4")
    async with modelbay.load(ROOT / "examples" / "support" / "catalog-dev.yaml") as registry:
        with install(registry):
            events = await run(from_config(AGENTS), TICKET, stream=stream)
    assert text_of(events[-1]).strip()


@pytest.mark.parametrize(("name", "model"), [("resolver", "real-reasoning"), ("summariser", "real-fast")])
async def test_the_router_transfers_to_an_agent_with_its_own_or_an_inherited_model(boot, vendor, stream, name, model):
    vendor.play(calls("transfer_to_agent", agent_name=name), says("Done", "."))
    with install(boot([entry("fast", vendor), entry("reasoning", vendor)])):
        events = await run(from_config(AGENTS), TICKET, stream=stream)
    assert [request.json["model"] for request in vendor.requests] == ["real-fast", model]
    assert (events[-1].author, text_of(events[-1])) == (name, "Done.")
