import asyncio
import json
import logging
import os
import subprocess
import sys
from base64 import urlsafe_b64decode
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import parse_qs

import pytest
from cryptography.hazmat.primitives.asymmetric.padding import PKCS1v15
from cryptography.hazmat.primitives.hashes import SHA256

from modelbay import AuthenticationError, CallTimeoutError, CatalogError, ConnectionFailedError, ServerError
from modelbay.secrets import SecretResolver
from modelbay.testing import Canned, LoopbackVendor
from modelbay_vertex import VertexOptions
from support.google_tokens import issuing, key_file, private_key
from support.google_wire import answer, failure, saying

FROM_FILE = {"access_token": None, "credentials": "file:key.json"}
REFUSED = Canned.json(failure(401, "UNAUTHENTICATED", "Bad token"), 401)


@pytest.fixture
def llm(model, tokens, tmp_path):
    key_file(tmp_path, tokens.url)
    return model(provider="vertex", opts=FROM_FILE)


def bearers(vendor):
    return [request.headers["authorization"].removeprefix("Bearer issued-token-") for request in vendor.requests]


def test_a_signed_assertion_buys_a_token_at_the_first_call(llm, tokens, vendor):
    assert not tokens.requests
    llm.generate("Hello")
    llm.generate("Hello")
    (request,) = tokens.requests
    signed, _, signature = parse_qs(request.body)[b"assertion"][0].rpartition(b".")
    private_key().public_key().verify(urlsafe_b64decode(signature + b"=="), signed, PKCS1v15(), SHA256())
    claims = json.loads(urlsafe_b64decode(signed.split(b".")[1] + b"=="))
    assert (claims["iss"], claims["scope"]) == ("robot@acme.example", "https://www.googleapis.com/auth/cloud-platform")
    assert bearers(vendor) == ["1", "1"]


async def test_200_calls_share_one_refresh_of_an_expired_token(llm, tokens, vendor):
    tokens.play(Canned.json({"access_token": "spent", "expires_in": -1}), issuing(delay=0.2))
    await llm.agenerate("Hello")
    await asyncio.gather(*(llm.agenerate("Hello") for _ in range(200)))
    assert len(tokens.requests) == 2
    assert bearers(vendor)[1:] == ["1"] * 200


async def test_the_loop_runs_during_a_refresh(llm, tokens):
    loop, issue = asyncio.get_running_loop(), issuing()

    def once_the_callers_loop_has_run(request):
        asyncio.run_coroutine_threadsafe(asyncio.sleep(0), loop).result(20)
        return issue(request)

    tokens.play(once_the_callers_loop_has_run)
    assert (await llm.agenerate("Hello")).text == "hi"


def test_threads_loops_and_entries_share_one_refresh(boot, tokens, vendor, tmp_path):
    key_file(tmp_path, tokens.url)
    tokens.play(issuing(delay=0.2))
    vendor.play(saying(answer("hi")))
    opts = {"base_url": vendor.url, "project": "acme", "credentials": "file:key.json"}
    registry = boot([{"name": f"{name}/*", "provider": "vertex", "opts": opts} for name in "ab"])

    def work(number):
        llm = registry.get(f"{'ab'[number % 2]}/gemini-{number}")
        return asyncio.run(llm.agenerate("Hello")) if number % 3 else llm.generate("Hello")

    with ThreadPoolExecutor(12) as pool:
        assert {response.text for response in pool.map(work, range(12))} == {"hi"}
    assert len(tokens.requests) == 1


async def test_a_caller_who_gives_up_fails_no_other(llm, tokens):
    tokens.play(issuing(delay=0.3))
    calls = [llm.agenerate("Hello", timeout=0.01), llm.agenerate("Hello")]
    hasty, patient = await asyncio.gather(*calls, return_exceptions=True)
    assert isinstance(hasty, CallTimeoutError) and patient.text == "hi"
    assert len(tokens.requests) == 1


@pytest.mark.parametrize(
    ("reply", "kind"),
    [
        (Canned([b"<html>"], 502), ServerError),
        (Canned.json({"error": "slow down"}, 429), ServerError),
        (Canned(end="cut"), ConnectionFailedError),
        (Canned.json({"access_token": "two\nlines", "expires_in": 3600}), ServerError),
        (Canned([b"<html>"]), ServerError),
    ],
)
async def test_a_failed_refresh_is_shared_but_not_cached(llm, tokens, reply, kind):
    tokens.play(reply.but(delay=0.1), issuing())
    errors = await asyncio.gather(*(llm.agenerate("Hello") for _ in range(5)), return_exceptions=True)
    assert {type(error) for error in errors} == {kind} and len(set(map(id, errors))) == 5
    assert len(tokens.requests) == 1
    assert (await llm.agenerate("Hello")).text == "hi"


def test_a_refused_key_is_an_authentication_error_without_the_assertion(llm, tokens, vendor):
    tokens.play(lambda sent: Canned.json({"error": "invalid_grant", "error_description": sent.body.decode()}, 400))
    with pytest.raises(AuthenticationError, match="invalid_grant") as caught:
        llm.generate("Hello")
    assert "eyJ" not in str(caught.value) and caught.value.__cause__ is None
    assert not vendor.requests


def test_a_401_renews_the_token(llm, vendor, ask):
    vendor.play(REFUSED, saying(answer("hi")))
    assert ask(llm).text == "hi"
    assert bearers(vendor) == ["1", "2"]


async def test_many_401s_renew_it_once(llm, tokens, vendor):
    hi = Canned.json(answer("hi"))
    vendor.play(lambda request: REFUSED if request.headers["authorization"].endswith("-1") else hi)
    await asyncio.gather(*(llm.agenerate("Hello") for _ in range(50)))
    assert len(tokens.requests) == 2


def test_an_echoed_token_is_redacted(llm, vendor, caplog):
    caplog.set_level(logging.DEBUG)
    vendor.play(lambda _: Canned.json(failure(401, "UNAUTHENTICATED", "Not issued-token-1 or issued-token-2"), 401))
    with pytest.raises(AuthenticationError, match=r"Not \*\*\* or \*\*\*") as caught:
        llm.generate("Hello")
    assert len(vendor.requests) == 2
    shown = caplog.text + repr(caught.value.attempts) + repr(llm.primary.options) + str(vars(llm.primary))
    assert "issued-token" not in shown and "PRIVATE KEY" not in shown


def test_a_rotated_file_is_read_after_a_refusal(llm, tokens, tmp_path):
    tokens.play(Canned.json({"error": "invalid_grant"}, 400))
    with LoopbackVendor(issuing()) as newer:
        key_file(tmp_path, newer.url)
        assert llm.generate("Hello").text == "hi"


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
async def test_a_child_forked_during_a_refresh_makes_its_own(llm, tokens):
    tokens.play(Canned.json({"access_token": "slow", "expires_in": 3600}, delay=0.5), issuing())
    pending = asyncio.create_task(llm.agenerate("Hello"))
    while not tokens.requests:  # noqa: ASYNC110
        await asyncio.sleep(0.01)
    if (child := os.fork()) == 0:
        try:
            os._exit(llm.generate("Hello", timeout=20).text != "hi")
        finally:
            os._exit(2)
    assert (await asyncio.to_thread(os.waitpid, child, 0))[1] == 0
    assert (await pending).text == "hi"


UNDER_GEVENT = """
from gevent import joinall, monkey, spawn
monkey.patch_all()
import modelbay
registry = modelbay.load("catalog.yaml")
calls = joinall([spawn(registry.get("m").generate, "Hello", timeout=30) for _ in range(10)], raise_error=True)
print(*{call.value.text for call in calls})
"""


def test_greenlets_share_one_refresh(llm, tokens, tmp_path):
    pytest.importorskip("gevent")
    tokens.play(issuing(delay=0.1))
    ran = subprocess.run([sys.executable, "-c", UNDER_GEVENT], cwd=tmp_path, capture_output=True, check=False)
    assert (ran.stdout.strip(), len(tokens.requests)) == (b"hi", 1), ran.stderr


def test_a_workforce_login(model, tokens, vendor, tmp_path):
    info = {"type": "external_account_authorized_user", "token_url": tokens.url, "refresh_token": "from-the-login"}
    (tmp_path / "key.json").write_text(json.dumps(info | {"client_id": "gcloud", "client_secret": "known-to-all"}))
    model(provider="vertex", opts=FROM_FILE).generate("Hello")
    assert parse_qs(tokens.requests[0].body)[b"refresh_token"] == [b"from-the-login"]
    assert bearers(vendor) == ["1"]


def test_netrc_is_not_read_and_redirects_are_not_followed(llm, tokens, vendor, tmp_path, monkeypatch):
    (tmp_path / "netrc").write_text("machine 127.0.0.1 login someone password ambient\n")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    tokens.play(Canned([b"moved"], 307, {"location": vendor.url}))
    with pytest.raises(AuthenticationError):
        llm.generate("Hello")
    assert "authorization" not in tokens.requests[0].headers and not vendor.requests


def test_workload_identity_federation(model, tokens, vendor, tmp_path):
    (tmp_path / "subject").write_text("from-the-cluster")
    info = {
        "type": "external_account",
        "audience": "//iam.googleapis.com/projects/1/locations/global/workloadIdentityPools/p/providers/k",
        "subject_token_type": "urn:ietf:params:oauth:token-type:jwt",
        "token_url": tokens.url,
        "quota_project_id": "billing",
        "credential_source": {"file": str(tmp_path / "subject")},
    }
    (tmp_path / "key.json").write_text(json.dumps(info))
    model(provider="vertex", opts=FROM_FILE).generate("Hello")
    assert parse_qs(tokens.requests[0].body)[b"subject_token"] == [b"from-the-cluster"]
    assert bearers(vendor) == ["1"]
    assert vendor.requests[0].headers["x-goog-user-project"] == "billing"


def test_adc_opts_in_to_the_default_chain(model, tokens, vendor, tmp_path, monkeypatch):
    monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", str(key_file(tmp_path, tokens.url)))
    model(provider="vertex").generate("Hello")
    assert not tokens.requests
    model(provider="vertex", opts={"access_token": None, "credentials": "adc"}).generate("Hello")
    assert bearers(vendor)[1] == "1"


def test_the_file_that_adc_starts_with_is_checked_at_boot(model, tokens, tmp_path, monkeypatch):
    monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", str(key_file(tmp_path, tokens.url, private_key="cut")))
    with pytest.raises(CatalogError, match="damaged"):
        model(provider="vertex", opts={"access_token": None, "credentials": "adc"})


@pytest.mark.parametrize("entry", [{"name": "m", "target": "gemini-2.5-flash"}, {"name": "vertex/*"}])
@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("canary", "no JSON object"),
        ('{"type": ["canary"]}', "`type` is none of"),
        ('{"type": "service_account", "private_key": "canary"}', "missing fields"),
        ('{"type": "authorized_user", "client_secret": "canary"}', "missing fields"),
        ('{"type": "service_account", "private_key": "canary", "client_email": "a", "token_uri": "b"}', "damaged"),
    ],
)
def test_a_bad_file_fails_at_boot(boot, tmp_path, entry, content, cause):
    (tmp_path / "key.json").write_text(content)
    with pytest.raises(CatalogError, match=cause) as caught:
        boot([{**entry, "provider": "vertex", "opts": {"project": "acme", "credentials": "file:key.json"}}])
    assert len(caught.value.problems) == 1 and "canary" not in str(caught.value)


def test_a_pasted_file_is_refused_unseen(model):
    with pytest.raises(CatalogError, match="pasted") as caught:
        model(provider="vertex", opts={"access_token": None, "credentials": '{"private_key": "canary"}'})
    assert "canary" not in str(caught.value)


def test_an_offline_check_reads_no_file(tmp_path):
    opts = {"project": "acme", "credentials": "file:absent.json"}
    options = VertexOptions.model_validate(opts, context=SecretResolver(tmp_path, offline=True))
    assert options.model_dump()["credentials"] == "file:absent.json"
