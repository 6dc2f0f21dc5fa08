import sys

import pytest

from modelbay import AuthenticationError, CatalogError
from modelbay.testing import Canned
from support.anthropic_replies import answering, message, text
from support.anthropic_types import faults_in
from support.google_tokens import key_file, token_server

MODELS = "/v1/projects/acme/locations/us-east5/publishers/anthropic/models"
TARGET = "claude-haiku-4-5@20251001"


@pytest.fixture
def on_vertex(claude):
    place = {"api_key": None, "project": "acme", "location": "us-east5", "access_token": "literal:ya29.canary"}
    return lambda target=TARGET, **opts: claude(target, place | opts)


def test_the_model_is_in_the_url_and_the_version_in_the_body(on_vertex, vendor, ask):
    assert ask(on_vertex()).text == "Hello"
    (request,) = vendor.requests
    body = request.json
    assert request.path == f"{MODELS}/{TARGET}:{'streamRawPredict' if body.get('stream') else 'rawPredict'}"
    assert request.headers["authorization"] == "Bearer ya29.canary" and "x-api-key" not in request.headers
    assert "model" not in body and body.pop("anthropic_version") == "2026-10-21"
    assert faults_in({**body, "model": TARGET}) == []


@pytest.mark.parametrize(
    ("location", "host"),
    [("global", "aiplatform"), ("eu", "aiplatform.eu.rep"), ("us-east5", "us-east5-aiplatform")],
)
def test_hosts(on_vertex, location, host):
    assert on_vertex(base_url=None, location=location).primary.url(False).startswith(f"https://{host}.googleapis.com/")


def test_a_model_name_cannot_leave_its_segment(on_vertex, vendor):
    on_vertex("../x:predict?").generate("Hi")
    assert vendor.requests[0].path == f"{MODELS}/..%2Fx%3Apredict%3F:rawPredict"


def test_a_refused_token_is_replaced_once_and_never_shown(on_vertex, vendor, tmp_path):
    refusal = {"error": {"code": 401, "message": "issued-token-2 is no good", "status": "UNAUTHENTICATED"}}
    with token_server() as tokens:
        llm = on_vertex(access_token=None, credentials=f"file:{key_file(tmp_path, tokens.url).name}")
        assert not tokens.requests
        vendor.play(Canned.json(refusal, 401), answering(message(text())), Canned.json([refusal], 401))
        assert llm.generate("Hi").text == "Hello"
        assert [request.headers["authorization"][-7:] for request in vendor.requests] == ["token-1", "token-2"]
        with pytest.raises(AuthenticationError, match=r"UNAUTHENTICATED\): \*\*\* is no good"):
            llm.generate("Hi")


def test_sampling_goes_under_vertexs_older_version(on_vertex, vendor):
    on_vertex().generate("Hi", temperature=0)
    assert vendor.requests[0].json["anthropic_version"] == "vertex-2023-10-16"


async def test_the_probe_counts_tokens(on_vertex, vendor):
    vendor.play(Canned.json({"input_tokens": 8}))
    assert await on_vertex().primary.probe()
    assert (vendor.requests[0].path, vendor.requests[0].json["model"]) == (f"{MODELS}/count-tokens:rawPredict", TARGET)


@pytest.mark.parametrize(
    ("opts", "cause"),
    [
        ({"api_key": "literal:anthropics"}, "takes no `api_key`"),
        ({"project": None}, "set `project`"),
        ({"access_token": None}, "set `credentials`"),
        ({"location": "other.example/"}, "location"),
        ({"projct": "acme"}, "'project'"),
    ],
)
def test_mistakes_fail_at_boot(on_vertex, opts, cause):
    with pytest.raises(CatalogError, match=cause):
        on_vertex(**opts)


def test_the_missing_distribution_is_named_at_boot(on_vertex, monkeypatch):
    monkeypatch.setitem(sys.modules, "modelbay_vertex", None)
    with pytest.raises(CatalogError, match="needs modelbay-vertex"):
        on_vertex()


def test_tokens_are_counted_for_the_whole_request(on_vertex, vendor):
    vendor.play(Canned.json({"input_tokens": 8}))
    assert on_vertex().count_tokens("Hi", system="Be brief", max_tokens=5) == 8
    assert vendor.requests[0].json.keys() == {"model", "anthropic_version", "messages", "system"}
