import hvac
import pytest
import requests

from modelbay import CatalogError
from support.chat_vendor import entry, says
from support.servers import vault_server


class Vault:
    """A real Vault, with an administrator's client."""

    def __init__(self, server, session):
        self.server = server
        self.admin = hvac.Client(server.url, token=server.key, session=session)
        self.opts = {"url": server.url, "token": f"literal:{server.key}"}
        self.admin.sys.create_or_update_policy("llm", 'path "secret/data/llm" { capabilities = ["read"] }')
        self.put("llm", openai="key-openai", other="key-other")

    def put(self, path, **fields):
        self.admin.secrets.kv.v2.create_or_update_secret(path, fields)


@pytest.fixture
def vault():
    with vault_server() as server, requests.Session() as session:
        session.trust_env = False
        yield Vault(server, session)


@pytest.fixture
def load(boot, vendor):
    """Boots a catalog with an entry, from m0 on, for each reference."""
    vendor.play(says("Hi"))

    def load(opts, *references):
        references = references or ["vault:secret/llm#openai"]
        models = [entry(f"m{number}", vendor, opts={"api_key": key}) for number, key in enumerate(references)]
        return boot({"providers": ["openai-compatible"], "plugins": {"vault": {"opts": opts}}, "models": models})

    return load


@pytest.fixture
def key_of(vendor):
    """The key that a model presents to its vendor."""

    def key_of(registry, name="m0"):
        registry.get(name).generate("Hi")
        return vendor.requests[-1].headers["authorization"].removeprefix("Bearer ")

    return key_of


@pytest.fixture
def failure(load):
    """The text of the error that a boot fails with."""

    def failure(*arguments):
        with pytest.raises(CatalogError) as raised:
            load(*arguments)
        return str(raised.value)

    return failure
