import asyncio
import logging
import subprocess
import sys
import threading
from unittest.mock import Mock

import pytest
from botocore.session import Session

from modelbay import AuthenticationError, CatalogError, ModelNotFoundError
from modelbay.testing import Canned
from modelbay.wire import in_thread
from support.bedrock_checks import faults_in, signed_by
from support.bedrock_replies import answering, refusal, reply, text

SECRETS = {"AKIDFIRST": "first/secret+key", "AKIDSECOND": "second/secret+key"}
KEYS = {"api_key": None, "access_key_id": "literal:AKIDFIRST", "secret_access_key": "literal:first/secret+key"}
CHAIN = {"api_key": None, "default_chain": True}
ARN = "arn:aws:bedrock:us-east-1:123456789012:application-inference-profile/a1b2c3"


@pytest.fixture
def use_key(monkeypatch):
    def use_key(key_id):
        monkeypatch.setenv("AWS_ACCESS_KEY_ID", key_id)
        monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", SECRETS[key_id])

    return use_key


def accepting(key_id):
    def script(request):
        if signed_by(request, SECRETS) == key_id:
            return answering(reply(text()))(request)
        return refusal(403, "InvalidSignatureException", f"Saw {request.headers.get('x-amz-security-token')}.")

    return script


def test_an_api_key_is_a_bearer_token(bedrock, vendor):
    bedrock().generate("Hi")
    assert vendor.requests[0].headers["authorization"] == "Bearer canary-123456"


@pytest.mark.parametrize(
    ("target", "segment"),
    [
        ("acme.big-v1:0", "acme.big-v1%3A0"),
        (ARN, ARN.replace(":", "%3A").replace("/", "%2F")),
        ("../a b?c#%é", "..%2Fa%20b%3Fc%23%25%C3%A9"),
    ],
)
def test_the_model_id_is_one_segment_and_the_signature_holds(bedrock, vendor, ask, target, segment):
    vendor.play(accepting("AKIDFIRST"))
    opts = {**KEYS, "base_url": f"{vendor.url}/aws", "headers": {"X-Amzn-Bedrock-Trace": "a  b"}}
    assert ask(bedrock(target, opts), "Hé").text == "Hello"
    assert vendor.requests[0].path.removesuffix("-stream") == f"/aws/model/{segment}/converse"


def test_the_check_of_signatures_refuses_another_secret_or_region(bedrock, vendor):
    bedrock(opts=KEYS).generate("Hi")
    (request,) = vendor.requests
    assert signed_by(request, {"AKIDFIRST": "wrong"}) is signed_by(request, SECRETS, "eu-west-1") is None


@pytest.mark.parametrize("opts", [{**KEYS, "session_token": "env:AWS_SESSION_TOKEN"}, CHAIN])
def test_a_session_token_is_signed_and_never_logged_or_shown(bedrock, vendor, use_key, monkeypatch, caplog, opts):
    use_key("AKIDFIRST")
    monkeypatch.setenv("AWS_SESSION_TOKEN", "session-canary")
    caplog.set_level(logging.DEBUG)
    vendor.play(accepting("AKIDFIRST"), accepting("AKIDSECOND"))
    llm = bedrock(opts=opts)
    assert llm.generate("Hi").text == "Hello"
    with pytest.raises(AuthenticationError, match=r"Saw \*\*\*"):
        llm.generate("Hi")
    assert "session-canary" not in caplog.text and "secret+key" not in caplog.text


@pytest.mark.parametrize(
    "opts",
    [{**KEYS, "access_key_id": "env:AWS_ACCESS_KEY_ID", "secret_access_key": "env:AWS_SECRET_ACCESS_KEY"}, CHAIN],
)
def test_rotated_keys_are_picked_up_after_a_refusal(bedrock, vendor, use_key, opts):
    use_key("AKIDFIRST")
    llm = bedrock(opts=opts)
    llm.generate("Hi")
    use_key("AKIDSECOND")
    vendor.play(accepting("AKIDSECOND"))
    assert llm.generate("Hi").text == "Hello" and len(vendor.requests) == 3


async def test_the_chain_is_walked_once_off_the_loop_and_not_at_boot(bedrock, vendor, use_key, monkeypatch):
    threads, walk = [], Session.get_credentials
    monkeypatch.setattr(Session, "get_credentials", lambda self: threads.append(threading.get_ident()) or walk(self))
    use_key("AKIDFIRST")
    vendor.play(accepting("AKIDFIRST"))
    llm = bedrock(opts=CHAIN)
    assert not threads
    await asyncio.gather(*(llm.agenerate("Hi") for _ in range(50)))
    assert len(threads) == 1 and threads != [threading.get_ident()]


async def test_a_chain_that_hangs_leaves_the_loops_threads_free_for_dns(bedrock, use_key, monkeypatch):
    asked, released, get_credentials = threading.Event(), threading.Event(), Session.get_credentials

    def hang(session):
        asked.set()
        released.wait()
        return get_credentials(session)

    monkeypatch.setattr(Session, "get_credentials", hang)
    use_key("AKIDFIRST")
    llm = bedrock(opts=CHAIN)
    calls = asyncio.gather(*(llm.agenerate("Hi") for _ in range(50)))
    try:
        async with asyncio.timeout(10):
            await in_thread(asked.wait)
            assert await asyncio.get_running_loop().getaddrinfo("127.0.0.1", 80)
    finally:
        released.set()
    assert {response.text for response in await calls} == {"Hello"}


async def test_a_lookup_that_gets_no_thread_does_not_hold_up_the_next(bedrock, use_key, monkeypatch):
    use_key("AKIDFIRST")
    llm = bedrock(opts=CHAIN)
    with monkeypatch.context() as patch:
        patch.setattr(threading.Thread, "start", Mock(side_effect=RuntimeError("can't start new thread")))
        with pytest.raises(Exception, match="start new thread"):
            await llm.agenerate("Hi")
    assert (await llm.agenerate("Hi")).text == "Hello"


def test_an_empty_chain_is_a_clear_error_that_is_not_kept(bedrock, use_key):
    llm = bedrock(opts=CHAIN)
    with pytest.raises(AuthenticationError, match="found no credentials"):
        llm.generate("Hi")
    use_key("AKIDFIRST")
    assert llm.generate("Hi").text == "Hello"


def test_an_unknown_profile_is_named(bedrock):
    with pytest.raises(AuthenticationError, match="nowhere"):
        bedrock(opts={**CHAIN, "profile": "nowhere"}).generate("Hi")


def test_a_gateway_gets_only_its_own_headers(bedrock, vendor, use_key):
    use_key("AKIDFIRST")
    bedrock(opts={"api_key": None, "headers": {"x-gate-key": "literal:gate"}}).generate("Hi")
    assert "authorization" not in vendor.requests[0].headers


@pytest.mark.parametrize(
    ("opts", "cause"),
    [
        ({"api_key": None}, "exactly one of"),
        ({"default_chain": True}, "exactly one of"),
        ({**KEYS, "secret_access_key": None}, "need both"),
        ({"profile": "work"}, "add `default_chain: true`"),
        ({"region": "us-east-1.other.example/"}, "no AWS region"),
        ({"region": "us-east-1\n"}, "no AWS region"),
    ],
)
def test_mistakes_fail_at_boot_whatever_the_environment_holds(bedrock, use_key, monkeypatch, opts, cause):
    use_key("AKIDFIRST")
    monkeypatch.setenv("AWS_BEARER_TOKEN_BEDROCK", "ambient")
    with pytest.raises(CatalogError, match=cause):
        bedrock(opts=opts)


@pytest.mark.parametrize(
    ("region", "suffix"), [("us-gov-west-1", "com"), ("cn-north-1", "com.cn"), ("eusc-de-east-1", "eu")]
)
def test_hosts(bedrock, region, suffix):
    url = bedrock("m", {"base_url": None, "region": region}).primary.url(False)
    assert url == f"https://bedrock-runtime.{region}.amazonaws.{suffix}/model/m/converse"


async def test_the_probe_counts_tokens_at_the_model_behind_a_profile(bedrock, vendor):
    vendor.play(Canned.json({"inputTokens": 8}))
    assert await bedrock("eu.anthropic.claude-sonnet-4-6", KEYS).primary.probe()
    (request,) = vendor.requests
    assert request.path == "/model/anthropic.claude-sonnet-4-6/count-tokens"
    assert faults_in(request.json, "CountTokens") == [] and signed_by(request, SECRETS)


@pytest.mark.parametrize(
    "canned",
    [
        refusal(400, "ValidationException", "The provided model doesn't support counting tokens."),
        refusal(403, "AccessDeniedException", "Not authorized to perform: bedrock:CountTokens"),
    ],
)
async def test_a_model_that_cannot_be_asked_to_count_has_no_probe(bedrock, vendor, canned):
    vendor.play(canned)
    assert await bedrock().primary.probe() is None


@pytest.mark.parametrize(
    ("canned", "kind"),
    [
        (refusal(400, "ValidationException", "The provided model identifier is invalid."), ModelNotFoundError),
        (refusal(403, "UnrecognizedClientException", "The security token is invalid."), AuthenticationError),
        (refusal(403, "InvalidSignatureException", "Expected POST /model/m/count-tokens"), AuthenticationError),
    ],
)
async def test_the_probe_fails_for_a_wrong_model_or_key(bedrock, vendor, canned, kind):
    vendor.play(canned)
    with pytest.raises(kind):
        await bedrock().primary.probe()


def test_botocore_is_not_imported_for_a_plain_call_with_an_api_key(vendor):
    vendor.play(answering(reply(text())))
    code = f"""
import sys
from modelbay_bedrock import BedrockLlm, BedrockOptions
BedrockLlm("m", BedrockOptions(region="us-east-1", api_key="literal:k", base_url="{vendor.url}")).generate("Hi")
print(*sys.modules)
"""
    modules = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert "botocore" not in modules and vendor.requests
