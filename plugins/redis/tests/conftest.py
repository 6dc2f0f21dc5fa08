import pytest

from support.routes import Models
from support.servers import valkey_server


@pytest.fixture
def valkey():
    with valkey_server() as server:
        yield server


@pytest.fixture
def models(vendor):
    return Models(vendor)


@pytest.fixture
def catalog(models):
    """The catalog of one process: the model `a` with `limits`, counted in the store at `url`."""

    def catalog(url, limits, **opts):
        # A patient default, so that a busy machine does not pass for an absent store.
        return {"plugins": {"redis": {"opts": {"url": url, "timeout": 20, **opts}}}, **providers(limits)}

    def providers(limits):
        return {"providers": {"openai-compatible": {}}, "models": [models.entry("a", limits=limits)]}

    return catalog


@pytest.fixture
def notices(caplog):
    """What the plugin has logged."""
    return lambda: [record.getMessage() for record in caplog.records if record.name == "modelbay.redis"]
