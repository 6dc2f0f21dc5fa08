import pytest

from modelbay import LlmRegistry
from modelbay.testing import FakeLlm

# ADK's notices about its own features. Some come once in a process, so any test here may meet them.
ADK_WARNINGS = pytest.mark.filterwarnings(
    r"ignore:\[EXPERIMENTAL\]:UserWarning",
    "ignore:(LlmAgentConfig|LoopAgent) is deprecated:DeprecationWarning",
)


def pytest_itemcollected(item):
    """Pytest calls this only for the tests in this folder."""
    item.add_marker(ADK_WARNINGS)


@pytest.fixture
def fake():
    return FakeLlm("Hello there")


@pytest.fixture
def registry(fake):
    with LlmRegistry() as registry:
        registry.register("fast", lambda name: fake)
        registry.register("smart", lambda name: FakeLlm("From smart"))
        registry.register("ollama/*", lambda name: FakeLlm(f"From {name}"))
        yield registry


@pytest.fixture(params=[False, True], ids=["plain", "streamed"])
def stream(request):
    return request.param
