"""Azure with a service principal, through the real azure-identity against a token server on loopback."""

import asyncio
import re
import ssl
from urllib.parse import parse_qs

import pytest
import trustme

import modelbay
from modelbay.testing import Canned, LoopbackVendor
from support.openai_replies import say
from support.sentry import uploaded_for

pytest.importorskip("azure.identity")

SECRET = "canary-secret-0123456789"
LEAK = re.compile(r"canary-(secret|token)-\d")
TOKENS = [Canned.json({"access_token": f"canary-token-{number}", "expires_in": 3600}) for number in (1, 2)]


@pytest.fixture
def entra(tmp_path):
    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    with LoopbackVendor(*TOKENS, tls=context) as server:
        yield server


@pytest.fixture
def llm(model, entra, tmp_path):
    principal = {"tenant_id": "tenant", "client_id": "app", "client_secret": f"literal:{SECRET}"}
    return model("azure", api_key=None, authority=entra.url, ca_bundle=str(tmp_path / "ca.pem"), **principal)


async def test_calls_share_one_token(llm, vendor, entra):
    vendor.play(say("Hi"))
    await asyncio.gather(*(llm.agenerate("Hi") for _ in range(3)))
    await llm.agenerate("Hi")
    (asked,) = entra.requests
    assert parse_qs(asked.body.decode())["scope"] == ["https://cognitiveservices.azure.com/.default"]
    assert {request.headers["authorization"] for request in vendor.requests} == {"Bearer canary-token-1"}


def test_a_refused_token_is_replaced_and_is_in_no_error(llm, vendor):
    vendor.play(lambda request: Canned.json({"error": request.headers["authorization"]}, 401))
    with pytest.raises(modelbay.AuthenticationError) as caught:
        llm.generate("Hi")
    assert [request.headers["authorization"][-1] for request in vendor.requests] == ["1", "2"]
    assert not LEAK.search(uploaded_for(caught.value))


@pytest.mark.parametrize(("status", "kind"), [(401, modelbay.AuthenticationError), (503, modelbay.ServerError)])
def test_a_failure_at_entra_is_typed_and_holds_no_secret(llm, entra, status, kind):
    entra.play(Canned.json({"error": "invalid_client", "error_description": f"AADSTS7000215 {SECRET}"}, status))
    with pytest.raises(kind, match="AADSTS7000215") as caught:
        llm.generate("Hi")
    assert not LEAK.search(uploaded_for(caught.value))


@pytest.mark.parametrize("opts", [{"api_key": None}, {"credentials": "default"}, {"client_id": "app"}])
def test_one_kind_of_credentials_must_be_stated_whole(model, opts):
    with pytest.raises(modelbay.CatalogError, match="client_secret"):
        model("azure", **opts)
