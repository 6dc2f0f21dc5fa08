import contextlib

import openai
import pytest

from modelbay.testing import LoopbackVendor
from support.gateway import EVERY_NAME, KEY, Gateway, catalog
from support.routes import Models


@pytest.fixture(scope="module")
def upstream():
    with LoopbackVendor() as vendor:
        yield vendor


@pytest.fixture(scope="module")
def gateway(upstream, tmp_path_factory):
    """One for a whole file, over the models `chat`, `claude`, `vectors` and `plain`."""
    models = Models(upstream)
    claude = {"provider": "anthropic", "target": "claude-sonnet-4-6"}
    entries = [
        models.entry("chat", opts={"api_key": "literal:upstream-secret"}),
        models.entry("vectors"),
        models.entry("plain", capabilities={"sampling": False}),
        {"name": "claude", **claude, "retries": 0, "opts": {"base_url": upstream.url, "api_key": "literal:k"}},
    ]
    narrow = {"key": "literal:narrow", "owner": "ads", "models": ["claude"]}
    opts = {"keys": [EVERY_NAME, narrow], "client_timeout": 1, "max_body_mb": 8}
    with Gateway(tmp_path_factory.mktemp("gateway"), catalog(entries, **opts), memory_mb=500) as gateway:
        yield gateway


@pytest.fixture
def vendor(upstream):
    upstream.requests.clear()
    upstream.hung_up.clear()
    return upstream


@pytest.fixture
def client(gateway):
    with openai.OpenAI(base_url=gateway.url, api_key=KEY, max_retries=0) as client:
        yield client


@pytest.fixture
def serve(tmp_path):
    with contextlib.ExitStack() as stack:
        yield lambda *arguments: stack.enter_context(Gateway(tmp_path, *arguments))
