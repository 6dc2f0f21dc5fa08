import asyncio
import ssl
from base64 import b64encode

import pytest
import trustme

from modelbay import ConnectionFailedError
from modelbay.testing import LoopbackVendor
from support.google_tokens import key_file, token_server
from support.google_wire import answer, saying
from support.proxy import LoopbackProxy

FROM_FILE = {"access_token": None, "credentials": "file:key.json"}


async def last_of_astream(llm):
    return [event async for event in llm.astream("Hello")][-1]


WAYS = {
    "generate": lambda llm: llm.generate("Hello"),
    "stream": lambda llm: list(llm.stream("Hello"))[-1],
    "agenerate": lambda llm: asyncio.run(llm.agenerate("Hello")),
    "astream": lambda llm: asyncio.run(last_of_astream(llm)),
}


@pytest.fixture
def tls(tmp_path):
    authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    return context


@pytest.fixture
def vendor(tls):
    with LoopbackVendor(tls=tls) as vendor:
        yield vendor


@pytest.fixture
def tokens(tls, tmp_path):
    with token_server(tls) as server:
        key_file(tmp_path, server.url)
        yield server


@pytest.fixture
def proxy():
    with LoopbackProxy() as proxy:
        yield proxy


@pytest.mark.parametrize("way", WAYS)
def test_a_private_authority(model, tokens, way):
    assert WAYS[way](model(provider="vertex", opts={**FROM_FILE, "ca_bundle": "ca.pem"})).text == "hi"
    assert len(tokens.requests) == 1


@pytest.mark.parametrize("way", WAYS)
def test_a_proxy_carries_model_and_token_requests(model, vendor, tokens, proxy, way):
    address = f"literal:{proxy.url.replace('//', '//user:canary-pass@')}"
    assert WAYS[way](model(provider="vertex", opts={**FROM_FILE, "ca_bundle": "ca.pem", "proxy": address})).text == "hi"
    assert (proxy.carried(tokens.url), proxy.carried(vendor.url)) == (1, 1)
    login = f"Basic {b64encode(b'user:canary-pass').decode()}"
    assert {(method, given) for method, _, given in proxy.seen} == {("CONNECT", login)}
    for request in (*vendor.requests, *tokens.requests):
        assert "proxy-authorization" not in request.headers and b"canary" not in request.body


def test_a_proxy_carries_plain_http(model, proxy, tmp_path):
    with LoopbackVendor(saying(answer("hi"))) as plain, token_server() as tokens:
        key_file(tmp_path, tokens.url)
        model(provider="vertex", opts={**FROM_FILE, "base_url": plain.url, "proxy": proxy.url}).generate("Hello")
        assert (proxy.carried(tokens.url), proxy.carried(plain.url)) == (1, 1)


@pytest.mark.parametrize("opts", [{}, FROM_FILE], ids=["model", "token"])
def test_an_unknown_authority_is_refused(model, vendor, tokens, opts):
    with pytest.raises(ConnectionFailedError, match="set `ca_bundle`") as caught:
        model(provider="vertex", opts=opts).generate("Hello")
    assert not (caught.value.retryable or vendor.requests or tokens.requests)
