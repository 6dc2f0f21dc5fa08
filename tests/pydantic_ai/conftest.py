import pytest

from modelbay.pydantic_ai import CatalogModel
from modelbay.testing import FakeLlm
from support.chat_vendor import entry


@pytest.fixture(autouse=True)
def no_version_check(monkeypatch):
    monkeypatch.setenv("PYDANTIC_AI_NO_VERSION_CHECK", "1")


@pytest.fixture
def fake():
    return FakeLlm("Hello there")


@pytest.fixture
def model(boot, vendor, fake):
    return CatalogModel(boot([entry("fast", vendor)], override={"fast": fake}).get("fast"))


@pytest.fixture(params=[False, True], ids=["plain", "streamed"])
def stream(request):
    return request.param


@pytest.fixture
def run(stream):
    """Runs an agent, plain or streamed. `run.events` has the events of the streams."""

    async def keep(context, events):
        run.events += [event async for event in events]

    async def run(agent, prompt="Hi", **options):
        return await agent.run(prompt, event_stream_handler=keep if stream else None, **options)

    run.events = []
    return run
