"""Corporate networks: proxies' ranges and headers, and certificates in both directions."""

import asyncio
import datetime
import ssl

import pytest
import trustme
from cryptography.hazmat.primitives import serialization

import modelbay as mb
from modelbay.testing import LoopbackVendor
from support import acme


@pytest.mark.parametrize(
    ("host", "is_direct"),
    [("10.1.2.3", True), ("11.1.2.3", False), ("[fd00::7]", True), ("llm.corp", True), ("llm.example", False)],
)
def test_no_proxy_takes_ranges_and_names(acme_llm, monkeypatch, host, is_direct):
    monkeypatch.setenv("http_proxy", "http://127.0.0.1:9")
    monkeypatch.setenv("no_proxy", "junk/99, 10.0.0.0/8,fd00::/8,.corp")
    assert (acme_llm(opts={"base_url": f"http://{host}:8000"}).primary.proxy is None) == is_direct


def test_long_and_many_headers_are_read(acme_llm, vendor):
    headers = {"x-policy": "a" * 60_000} | {f"x-hop-{number}": "b" for number in range(200)}
    vendor.play(acme.answer().but(headers=headers))
    assert acme_llm().generate("Hi").text == "Paris"


@pytest.fixture
def authority(tmp_path):
    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    client = authority.issue_cert("client")
    client.private_key_and_cert_chain_pem.write_to_path(tmp_path / "both.pem")
    client.cert_chain_pems[0].write_to_path(tmp_path / "cert.pem")
    key = serialization.load_pem_private_key(client.private_key_pem.bytes(), None)
    encryption = serialization.BestAvailableEncryption(b"key-password")
    pem = key.private_bytes(serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, encryption)
    (tmp_path / "key.pem").write_bytes(pem)
    return authority


def serving(authority, *, wants_client=False, **certificate):
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1", **certificate).configure_cert(context)
    if wants_client:
        authority.configure_trust(context)
        context.verify_mode = ssl.CERT_REQUIRED
    return LoopbackVendor(acme.answer(), tls=context)


APART = {"client_certificate": "cert.pem", "client_key": "key.pem"}


@pytest.mark.parametrize(
    "opts", [{"client_certificate": "both.pem"}, APART | {"client_key_password": "literal:key-password"}]
)
def test_a_client_certificate_is_shown(acme_llm, authority, opts):
    with serving(authority, wants_client=True) as vendor:
        trusting = {"base_url": vendor.url, "ca_bundle": "ca.pem"}
        assert acme_llm(opts=trusting | opts).generate("Hi").text == "Paris"
        with pytest.raises(mb.ConnectionFailedError):
            acme_llm(opts=trusting).generate("Hi")


@pytest.mark.parametrize(
    ("opts", "words"),
    [
        (APART, "client_key_password"),
        ({"client_certificate": "cert.pem"}, "cannot be loaded"),
        ({"client_certificate": "absent.pem"}, "No such file"),
        ({"client_key": "key.pem"}, "goes with a `client_certificate`"),
    ],
)
def test_a_certificate_that_cannot_be_used_fails_the_boot(acme_llm, authority, opts, words):
    with pytest.raises(mb.CatalogError, match=words):
        acme_llm(opts=opts)


def test_ca_bundle_is_advised_only_where_it_would_help(acme_llm, authority):
    with serving(authority) as vendor, pytest.raises(mb.ConnectionFailedError, match="set `ca_bundle`"):
        acme_llm(opts={"base_url": vendor.url}).generate("Hi")
    expired = serving(authority, not_after=datetime.datetime(2020, 1, 1))
    with expired, pytest.raises(mb.ConnectionFailedError, match=r"at fault \(certificate has expired\)"):
        acme_llm(opts={"base_url": expired.url, "ca_bundle": "ca.pem"}).generate("Hi")


@pytest.mark.parametrize("head", [b"HTTP/1.1 103 Early Hints\r\n\r\nHTTP/1.1 413 No", b"HTTP/1.1 413 No"])
async def test_a_refusal_that_comes_before_the_end_of_a_large_body_is_read(acme_llm, head):
    writers = []

    async def refuse(reader, writer):
        writers.append(writer)
        await reader.readuntil(b"\r\n\r\n")
        writer.write(head + b"\r\ncontent-length: 0\r\n\r\n")

    async with await asyncio.start_server(refuse, "127.0.0.1", 0) as server:
        llm = acme_llm(opts={"base_url": f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"})
        for _ in range(2):
            with pytest.raises(mb.ContextLengthError):
                await llm.agenerate("x" * 30_000_000, timeout=60)
        assert len(writers) == 2  # a connection with half a request in it is not used again
        for writer in writers:
            writer.close()
