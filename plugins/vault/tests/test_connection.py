"""What is sent, and how odd servers are reported. A loopback server stands in for Vault."""

import ssl

import pytest
import trustme

from modelbay.testing import Canned, LoopbackVendor

SECRET = Canned.json({"data": {"data": {"openai": "key-openai"}}})


@pytest.fixture
def server():
    with LoopbackVendor(SECRET) as server:
        yield server


def opts(server, **more):
    return {"url": server.url, "token": "literal:canary-token", **more}


def test_nothing_ambient_is_used(server, load, key_of, vendor, monkeypatch, tmp_path):
    (tmp_path / ".vault-token").write_text("ambient")
    (tmp_path / ".netrc").write_text("machine 127.0.0.1 login ambient password ambient")
    (tmp_path / ".netrc").chmod(0o600)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("VAULT_TOKEN", "ambient")
    monkeypatch.setenv("VAULT_NAMESPACE", "ambient")
    monkeypatch.setenv("VAULT_ADDR", vendor.url)
    server.play(Canned.json({"auth": {"client_token": "from-login"}}), SECRET)
    assert key_of(load({"url": server.url, "approle": {"role_id": "r"}})) == "key-openai"
    assert [request.headers.get("x-vault-token") for request in server.requests] == [None, "from-login"]
    assert not any({"authorization", "x-vault-namespace"} & request.headers.keys() for request in server.requests)


def test_the_namespace_is_sent(server, load):
    load(opts(server, namespace="admin/team"))
    assert [request.headers["x-vault-namespace"] for request in server.requests] == ["admin/team"]


def test_a_path_stays_a_path(server, load):
    load(opts(server), "vault:secret/a?version=1#openai")
    assert server.requests[0].path == "/v1/secret/data/a%3Fversion%3D1"


def test_a_proxy(server, load):
    with LoopbackVendor(SECRET) as proxy:
        load(opts(server, proxy=proxy.url))
        assert (len(proxy.requests), server.requests) == (1, [])


def test_a_ca_bundle(load, key_of, failure, tmp_path):
    authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    with LoopbackVendor(SECRET, tls=context) as server:
        assert "certificate verify failed" in failure(opts(server))
        assert "absent.pem cannot be read" in failure(opts(server, ca_bundle="absent.pem"))
        assert key_of(load(opts(server, ca_bundle="ca.pem"))) == "key-openai"


def test_a_silent_server_costs_one_timeout(server, failure):
    server.play(Canned(end="stall"))
    text = failure(opts(server, timeout=0.5), *(f"vault:secret/s{number}#key" for number in range(5)))
    assert text.count("did not answer within 0.5 s") == 5
    assert len(server.requests) <= 1


def test_a_redirect_is_not_followed(server, failure, vendor):
    server.play(Canned(status=307, headers={"location": vendor.url}))
    assert "answered with a redirect" in failure(opts(server))
    assert not vendor.requests


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        (Canned([b"<html>canary-token"]), "is not Vault's"),
        (Canned.json({"data": None}), "is not Vault's"),
        (Canned([b"<html>canary-token"], 502), "failed with BadGateway"),
        (Canned.json({"errors": ["no such token canary-token"]}, 403), "denied access (no such token ***)"),
        (Canned(end="reset"), "cannot reach Vault"),
    ],
)
def test_odd_replies_have_a_cause_and_show_no_token(server, failure, reply, cause):
    server.play(reply)
    text = failure(opts(server))
    assert cause in text and "canary" not in text


@pytest.mark.parametrize("locator", ["secret/llm", "secret/llm#", "llm#key", "secret/../sys/seal#key", "/a/b#key"])
def test_a_malformed_reference(server, failure, locator):
    assert "write vault:MOUNT/PATH#FIELD" in failure(opts(server), f"vault:{locator}")
    assert not server.requests


@pytest.mark.parametrize(
    ("more", "cause"),
    [
        ({"token": None}, "exactly one of `token`, `approle` and `kubernetes`"),
        ({"approle": {"role_id": "r"}}, "exactly one of"),
        ({"token": "hvs.canary"}, "pasted key"),
        ({"mounts": {"old": 3}}, "mounts.old"),
        ({"namespce": "a"}, "Did you mean 'namespace'"),
    ],
)
def test_wrong_options_are_one_problem(server, failure, more, cause):
    text = failure(opts(server, **more))
    assert text.startswith("1 problem") and cause in text and "canary" not in text
    assert not server.requests
