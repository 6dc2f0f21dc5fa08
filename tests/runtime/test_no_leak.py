"""A canary in every secret of every provider and plugin, every kind of failure, and a real Sentry event for each."""

import asyncio
import json
import logging
import os
import re
import socket

import pytest

import modelbay as mb
from modelbay.testing import Canned, LoopbackVendor
from support.google_tokens import key_file, token_server
from support.sentry import uploaded_for

#: Written in pieces, since an event also has the lines of source round each frame.
CANARY = "canary" + "-7f3a9c1e5b2d8046"
LEAK = re.compile("|".join([CANARY[:14], "issued-" + r"token-\d", "PRIVATE " + "KEY"]))
SECRET = "env:LEAK_TEST_SECRET"
ON_VERTEX = {"project": "acme", "location": "us-east5"}
AWS = {"region": "us-east-1"}

#: The ways to authorise other than by `api_key`, and what a provider needs besides.
WAYS = {
    "vertex": [{"api_key": SECRET}, ON_VERTEX | {"access_token": SECRET}, ON_VERTEX | {"credentials": "file:key.json"}],
    "anthropic": [
        {"api_key": SECRET},
        ON_VERTEX | {"access_token": SECRET},
        ON_VERTEX | {"credentials": "file:key.json"},
    ],
    "bedrock": [
        AWS | {"api_key": SECRET},
        AWS | {"access_key_id": SECRET, "secret_access_key": SECRET, "session_token": SECRET},
    ],
}
PROVIDERS = sorted({plugin.name for plugin in mb.installed_providers()} - {"embedded"})  # that one has its own test
CASES = [(provider, opts) for provider in PROVIDERS for opts in WAYS.get(provider, [{"api_key": SECRET}])]


@pytest.fixture(autouse=True)
def planted(monkeypatch, caplog):
    monkeypatch.setenv("LEAK_TEST_SECRET", CANARY)
    caplog.set_level(logging.DEBUG, "modelbay")
    yield
    assert not LEAK.search("\n".join(record.getMessage() for record in caplog.get_records("call")))


def echo(status, **headers):
    """A server that repeats all that it was sent, in its message and in its headers."""

    def reply(request):
        said = json.dumps(dict(request.headers))
        error = {"message": said, "code": CANARY, "param": CANARY, "type": CANARY}
        return Canned.json({"error": error, "message": said}, status, {"x-request-id": CANARY, **headers})

    return reply


FAILURES = [
    *map(echo, (200, 400, 401, 403, 404, 429, 500)),
    echo(307, location=f"http://127.0.0.1:9/{CANARY}"),
    Canned([f"<html>{CANARY}</html>".encode()]),
    Canned.json({CANARY: "an unknown shape"}),
    Canned([b"data: {"], headers={"content-type": "text/event-stream"}, end="cut"),
    Canned(end="reset"),
]


async def stream(llm, **how):
    return [event async for event in llm.astream("Hi", **how)]


async def live(llm):
    async with llm.connect() as session:
        await session.send("Hi")


def cancelled(operation):
    async def under_a_timeout(llm):
        async with asyncio.timeout(0.03):
            await operation(llm)

    return under_a_timeout


OPERATIONS = [
    lambda llm: llm.agenerate("Hi"),
    stream,
    lambda llm: llm.aembed("Hi"),
    lambda llm: llm.arerank("Hi", ["Ho"]),
    lambda llm: llm.acount_tokens("Hi"),
    lambda llm: llm.probe(),
    live,
]


async def leaks(llm, operations):
    found = []
    for operation in operations:
        try:
            await operation(llm)
        except (mb.ModelbayError, TimeoutError) as error:
            event = uploaded_for(error)
            found += [event[max(leak.start() - 200, 0) : leak.end()] for leak in LEAK.finditer(event)]
    return found


@pytest.fixture
def closed_port():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        yield unused.getsockname()[1]


@pytest.fixture
def model(boot, tmp_path):
    with token_server() as tokens:
        key_file(tmp_path, tokens.url)

        def model(provider, opts):
            opts = {"headers": {"x-team-token": SECRET}, **opts}
            return boot([{"name": "m", "provider": provider, "target": "some-model", "retries": 0, "opts": opts}]).get(
                "m"
            )

        model.tokens = tokens
        yield model


@pytest.mark.parametrize(("provider", "opts"), CASES)
async def test_no_failed_call_leaks(model, vendor, closed_port, monkeypatch, provider, opts):
    llm = model(provider, opts | {"base_url": vendor.url})
    is_a_row_of_data = provider not in (*WAYS, "openai", "azure", "gemini", "local", "openai-compatible")
    for failure in FAILURES[2:3] if is_a_row_of_data else FAILURES:
        vendor.play(failure)
        assert await leaks(llm, OPERATIONS) == []
    assert LEAK.search(str(vendor.requests[0].headers))
    vendor.play(Canned(end="stall"))
    assert await leaks(llm, [*map(cancelled, OPERATIONS), lambda llm: stream(llm, timeout=0.05)]) == []
    assert await leaks(model(provider, opts | {"base_url": f"http://127.0.0.1:{closed_port}"}), OPERATIONS) == []
    monkeypatch.setenv("LEAK_TEST_PROXY", f"http://user:{CANARY}@127.0.0.1:{closed_port}")
    assert (
        await leaks(model(provider, opts | {"base_url": vendor.url, "proxy": "env:LEAK_TEST_PROXY"}), OPERATIONS) == []
    )


def test_every_secret_option_of_every_provider_is_tried(boot):
    registry = boot({"providers": PROVIDERS, "models": [{"name": "m", "provider": "local", "target": "m"}]})
    for provider in PROVIDERS:
        secrets = {
            name for name, field in registry.options_schema(provider)["properties"].items() if "writeOnly" in field
        }
        tried = {name for other, opts in CASES if other == provider for name in opts}
        # Azure's client secret needs an HTTPS token server, and is tried in its plugin's tests.
        assert secrets - tried - {"client_secret"} == {"client_key_password"}, provider


@pytest.mark.parametrize("provider", ["vertex", "anthropic"])
async def test_a_token_server_that_fails_leaks_nothing(model, vendor, provider):
    for failure in (Canned.json({"error": "invalid_grant"}, 400), Canned([b"<html>"]), Canned(end="reset")):
        model.tokens.play(failure)
        assert await leaks(model(provider, WAYS[provider][-1] | {"base_url": vendor.url}), OPERATIONS) == []


def boot_leaks(boot, catalog):
    with pytest.raises(mb.CatalogError) as caught:
        boot(catalog)
    return LEAK.findall(uploaded_for(caught.value))


@pytest.mark.parametrize(("provider", "opts"), CASES)
def test_no_failed_boot_leaks(boot, tmp_path, provider, opts):
    key_file(tmp_path, "http://127.0.0.1:9")
    entry = {"name": "m", "provider": provider, "target": "m", "opts": opts | {"base_url": "http://127.0.0.1:9"}}
    certificate = {"client_certificate": "key.json", "client_key_password": SECRET}
    for more in ({"unknown": 1}, certificate, {"api_key": "file:${LEAK_TEST_SECRET}"}, {"proxy": SECRET}):
        assert boot_leaks(boot, [entry | {"opts": entry["opts"] | more}]) == []


def test_a_key_that_is_pasted_into_the_catalog_is_in_no_frame(tmp_path):
    path = tmp_path / "catalog.yaml"
    path.write_text(f"- {{name: m, provider: openai, target: m, opts: {{api_key: {os.environ['LEAK_TEST_SECRET']}}}}}")
    assert boot_leaks(mb.load, path) == []


@pytest.mark.parametrize(
    "login",
    [
        {"token": SECRET},
        {"approle": {"role_id": "r", "secret_id": SECRET}},
        {"kubernetes": {"role": "r", "jwt": SECRET}},
    ],
)
def test_vault_leaks_nothing(boot, vendor, login):
    entry = {"name": "m", "provider": "openai", "target": "m", "opts": {"api_key": "vault:secret/llm#key"}}
    catalog = {"providers": ["openai"], "plugins": {"vault": {"opts": {"url": vendor.url, **login}}}, "models": [entry]}
    for failure in (Canned.json({"errors": [CANARY]}, 403), Canned.json({"errors": [CANARY]}, 400), *FAILURES[-4:]):
        vendor.play(failure)
        assert boot_leaks(boot, catalog) == []


async def test_redis_leaks_nothing(boot, closed_port, monkeypatch):
    with LoopbackVendor(Canned(end="reset")) as vendor:
        entry = {"name": "m", "provider": "local", "target": "m", "opts": {"base_url": vendor.url}}
        entry |= {"limits": {"requests_per_minute": 1}, "retries": 0}
        catalog = {"providers": ["local"], "plugins": {"redis": {"opts": {"url": "env:URL"}}}, "models": [entry]}
        monkeypatch.setenv("URL", f"redis://:{CANARY}@127.0.0.1:{closed_port}/0")
        assert await leaks(boot(catalog).get("m"), [lambda llm: llm.agenerate("Hi", timeout=5)] * 2) == []
    monkeypatch.setenv("URL", f"redis://:{CANARY}@127.0.0.1:port/0")
    assert boot_leaks(boot, catalog) == []
