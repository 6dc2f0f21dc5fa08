import json
from base64 import urlsafe_b64encode

import pytest

from modelbay.testing import Canned, LoopbackVendor
from support.chat_vendor import says

pytestmark = pytest.mark.server

REFUSED = Canned.json({"error": {"message": "wrong key"}}, 401)


def new_token(vault):
    return vault.admin.auth.token.create(policies=["llm"])["auth"]["client_token"]


def approle(vault, **role):
    vault.admin.sys.enable_auth_method("approle", path="apps")
    roles = vault.admin.auth.approle
    roles.create_or_update_approle("app", token_policies=["llm"], mount_point="apps", **role)
    return {
        "role_id": roles.read_role_id("app", mount_point="apps")["data"]["role_id"],
        "secret_id": "literal:" + roles.generate_secret_id("app", mount_point="apps")["data"]["secret_id"],
        "mount": "apps",
    }


def test_a_wrong_token_is_denied_and_not_shown(vault, failure, monkeypatch):
    monkeypatch.setenv("VAULT_TOKEN", vault.server.key)
    text = failure(vault.opts | {"token": "literal:canary-token"})
    assert "denied access" in text and "invalid token" in text
    assert "canary" not in text


def test_the_environments_token_is_used_when_the_catalog_names_it(vault, load, key_of, monkeypatch):
    monkeypatch.setenv("VAULT_TOKEN", new_token(vault))
    assert key_of(load(vault.opts | {"token": "env:VAULT_TOKEN"})) == "key-openai"


def test_a_replaced_token_file_is_read_again(vault, load, key_of, vendor, tmp_path):
    (tmp_path / "token").write_text(old := new_token(vault))
    registry = load(vault.opts | {"token": "file:token"})
    (tmp_path / "token").write_text(new_token(vault))
    vault.admin.auth.token.revoke(old)
    vault.put("llm", openai="key-new")
    vendor.play(REFUSED, says("Hi"))
    assert key_of(registry) == "key-new"


def test_approle_logs_in_again_once_its_token_has_gone(vault, load, key_of, vendor):
    registry = load({"url": vault.server.url, "approle": approle(vault)})
    assert key_of(registry) == "key-openai"
    vault.admin.sys.revoke_prefix("auth/apps")
    vault.put("llm", openai="key-new")
    vendor.play(REFUSED, says("Hi"))
    assert key_of(registry) == "key-new"


def test_a_path_outside_the_policy_is_named_and_costs_no_second_login(vault, failure):
    opts = {"url": vault.server.url, "approle": approle(vault, secret_id_num_uses=1)}
    text = failure(opts, "vault:secret/llm#openai", "vault:secret/payroll#key")
    assert text.startswith("1 problem") and "its policy may read secret/data/payroll" in text


def test_a_refused_login_is_tried_once(vault, load, failure, key_of):
    right = approle(vault)
    wrong = {"url": vault.server.url, "approle": right | {"secret_id": "literal:canary-id"}}
    text = failure(wrong, *(f"vault:secret/s{number}#key" for number in range(8)))
    assert "refused the AppRole login (invalid role or secret ID)" in text
    assert "canary" not in text
    # Vault locks a role out after five failures.
    assert key_of(load({"url": vault.server.url, "approle": right})) == "key-openai"


def test_kubernetes(vault, load, key_of, failure, tmp_path):
    """Vault is real. The cluster that it asks about the made-up token is a loopback server."""
    user = {"username": "system:serviceaccount:prod:app", "uid": "1"}
    claims = {"sub": user["username"], "aud": ["vault"]}
    claims["kubernetes.io"] = {"namespace": "prod", "serviceaccount": {"name": "app", "uid": "1"}}
    pieces = (json.dumps({"alg": "RS256"}), json.dumps(claims), "signature")
    jwt = ".".join(urlsafe_b64encode(piece.encode()).decode().rstrip("=") for piece in pieces)
    (tmp_path / "jwt").write_text(jwt)
    review = {"status": {"authenticated": True, "user": user, "audiences": ["vault"]}}
    with LoopbackVendor(Canned.json(review)) as cluster:
        vault.admin.sys.enable_auth_method("kubernetes")
        config = {"kubernetes_host": cluster.url, "disable_local_ca_jwt": True}
        vault.admin.write_data("auth/kubernetes/config", data=config)
        role = {"bound_service_account_names": "app", "bound_service_account_namespaces": "prod", "audience": "vault"}
        vault.admin.write_data("auth/kubernetes/role/app", data=role | {"token_policies": "llm"})

        def opts(role):
            return {"url": vault.server.url, "kubernetes": {"role": role, "jwt": "file:jwt"}}

        assert key_of(load(opts("app"))) == "key-openai"
        assert cluster.requests[0].json["spec"]["token"] == jwt
        assert "refused the Kubernetes login (invalid role name" in failure(opts("other"))
