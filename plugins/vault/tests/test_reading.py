import json

import pytest

from modelbay import AuthenticationError
from modelbay.testing import Canned
from support.chat_vendor import says

pytestmark = pytest.mark.server

REFUSED = Canned.json({"error": {"message": "wrong key"}}, 401)


def test_each_secret_is_fetched_once_at_boot(vault, load, key_of, tmp_path):
    vault.put("team/llm keys", key="key-team")
    log = tmp_path / "audit.log"
    vault.admin.sys.enable_audit_device("file", options={"file_path": str(log)})
    references = ["vault:secret/llm#openai", "vault:secret/llm#other", "vault:secret/team/llm keys#key"] * 2
    registry = load(vault.opts, *references)
    assert [key_of(registry, f"m{number}") for number in range(6)] == ["key-openai", "key-other", "key-team"] * 2
    requests = [line for line in map(json.loads, log.read_text().splitlines()) if line["type"] == "request"]
    paths = [line["request"]["path"] for line in requests if line["request"]["path"] != "sys/audit/test"]
    assert paths == ["secret/data/llm", "secret/data/team/llm keys"]


def test_kv_version_1_and_mounts_with_a_slash(vault, load, key_of, failure):
    vault.admin.sys.enable_secrets_engine("kv", "team/old", options={"version": "1"})
    vault.admin.secrets.kv.v1.create_or_update_secret("llm", {"data": "key-old"}, mount_point="team/old")
    references = ("vault:team/old/llm#data", "vault:secret/llm#openai")
    registry = load(vault.opts | {"mounts": {"team/old": 1}}, *references)
    assert [key_of(registry, name) for name in ("m0", "m1")] == ["key-old", "key-openai"]
    assert "KV version 2 engine at team/; if that is wrong, state the engine" in failure(vault.opts, *references)


def test_a_field_that_holds_an_object_is_read_as_json(vault, load, key_of):
    vault.put("google", file={"type": "made-up"})
    assert key_of(load(vault.opts, "vault:secret/google#file")) == '{"type": "made-up"}'


def test_a_rotated_key_is_read_after_the_vendor_refuses_the_old_one(vault, load, key_of, vendor):
    registry = load(vault.opts)
    vault.put("llm", openai="key-new")
    assert key_of(registry) == "key-openai"
    vendor.play(REFUSED, says("Hi"))
    assert key_of(registry) == "key-new"


def test_an_outage_during_a_fresh_read_is_not_remembered(vault, load, key_of, vendor):
    registry = load(vault.opts)
    vault.server.kill()
    vendor.play(REFUSED)
    with pytest.raises(AuthenticationError, match="wrong key"):
        key_of(registry)
    vault.server.start()
    vault.put("llm", openai="key-new")
    vendor.play(REFUSED, says("Hi"))
    assert key_of(registry) == "key-new"


def test_one_boot_names_every_missing_secret_and_field(vault, failure):
    vault.put("gone", key="x")
    vault.admin.secrets.kv.v2.delete_latest_version_of_secret("gone")
    vault.put("odd", key=True)
    locators = ("absent#key", "gone#key", "llm#opnai", "odd#key", "llm#openai")
    text = failure(vault.opts, *(f"vault:secret/{locator}" for locator in locators))
    assert text.startswith("4 problems")
    assert "has no secret at secret/absent" in text
    assert "has no secret at secret/gone, or its latest version is deleted" in text
    assert "secret/llm has no field 'opnai'; its fields are 'openai', 'other'" in text
    assert "the field 'key' of secret/odd is not text" in text
    assert "key-openai" not in text


def test_a_sealed_server(vault, failure):
    vault.admin.sys.seal()
    assert f"Vault at {vault.server.url} is sealed" in failure(vault.opts)


def test_a_server_that_is_down(vault, failure):
    vault.server.kill()
    assert f"cannot reach Vault at {vault.server.url} (Connection refused)" in failure(vault.opts)
