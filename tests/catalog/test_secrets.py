import asyncio
import pickle
import traceback

import pytest

import modelbay
from modelbay.testing import Canned
from support import acme

KEY = acme.KEY


def catalog(opts):
    return f"- name: fast\n  provider: acme\n  target: m\n  opts:\n    {opts}\n"


@pytest.mark.parametrize(
    "reference", ["env:ACME_KEY", "${ACME_KEY}", "file:key.txt", "file:${FOLDER}/key.txt", f"literal:{KEY}"]
)
def test_references_are_read_trimmed_and_never_shown(boot_acme, monkeypatch, tmp_path, reference):
    monkeypatch.setenv("ACME_KEY", f"{KEY}\n")
    monkeypatch.setenv("FOLDER", str(tmp_path))
    (tmp_path / "key.txt").write_text(f"{KEY}\r\n", "utf-8-sig")
    registry = boot_acme(catalog(f"api_key: {reference}"))
    llm = registry.get("fast").primary
    assert llm.options.api_key.reveal() == KEY
    shown = [llm, llm.options, llm.options.model_dump(), llm.options.model_dump_json(), registry.catalog.entries]
    assert KEY not in repr(shown) + str(llm.options.api_key)


@pytest.mark.parametrize(
    ("opts", "words"),
    [
        (f"api_key: {KEY}", "pasted key"),
        ("api_key: canary-123:more", "no secret store"),
        (f"api_key: env:{KEY}", "name of a variable"),
        (f"api_key: ${{MODELBAY_TEST_UNSET:-{KEY}}}", "pasted key"),
        ("api_key: env:${GOOD}", "not both"),
        (f"api_key: [{KEY}]", "one piece of text"),
        (f"api_key: '{KEY}", "not valid YAML"),
        (f"{{api_key:{KEY}}}", "colon and a space"),
        ("api_key: ${MODELBAY_TEST_UNSET}", "env:MODELBAY_TEST_UNSET"),
        ("api_key: file:nowhere", "No such file"),
        ("api_key: env:BLANK", "empty"),
        ("api_key: env:TWO_LINES", "line break"),
        ("api_key: vault:a#b", "Permit its plugin"),
        (f"headers: {{Authorization: Bearer {KEY}}}", "pasted key"),
        (f"base_url: https://me:{KEY}@127.0.0.1", "no password"),
        (f"base_url: https://127.0.0.1/v1?key={KEY}", "no password"),
        (f"base_url: https://me:{KEY}/more@127.0.0.1", "no URL"),
        ("proxy: env:GOOD", "does not hold a URL"),
        ("api_key: file:${GOOD}", "file:..GOOD.: No such file"),
        ("api_key: env:hf_canary0123456789abcdefghij", "name of a variable"),
        (f"{{api_key {KEY}}}", "colon and a space"),
        (f"headers: {{Authorization:Bearer {KEY}}}", "colon and a space"),
        (f"proxy: http://me:{KEY}@127.0.0.1", "no password"),
    ],
)
def test_a_bad_secret_fails_the_boot_without_being_printed(boot_acme, monkeypatch, opts, words):
    for name, value in {"BLANK": " \n", "TWO_LINES": f"{KEY}\nmore", "GOOD": KEY.replace("-", "")}.items():
        monkeypatch.setenv(name, value)
    with pytest.raises(modelbay.CatalogError, match=words) as caught:
        boot_acme(catalog(opts))
    assert len(caught.value.problems) == 1
    assert "canary" not in str(caught.value) + repr(caught.value.__cause__)


def test_a_prefix_entrys_secret_is_read_at_boot(problems):
    (problem,) = problems("- {name: 'acme/*', provider: acme, opts: {api_key: 'env:MODELBAY_TEST_UNSET'}}")
    assert "MODELBAY_TEST_UNSET" in problem.cause


@pytest.mark.parametrize(
    "echo",
    [
        Canned.json({"error": {"message": f"bad key {KEY}", "code": KEY}}, 401),
        Canned.json({"error": f"saw token-{KEY}-b"}, 500),
        Canned([f"<html>{KEY}</html>".encode()], 502),
        Canned([b"x" * 1995 + KEY.encode()], 400),
        Canned.json({"error": {"message": KEY}}),
        Canned.json({KEY: "text"}),
        Canned([f'{{"text": {KEY}'.encode()]),
    ],
)
def test_an_echoed_secret_appears_nowhere(acme_llm, vendor, monkeypatch, caplog, echo):
    monkeypatch.setenv("TOKEN", f"token-{KEY}-b")
    vendor.play(echo)
    with caplog.at_level("DEBUG"), pytest.raises(modelbay.CallError) as caught:
        acme_llm(opts={"headers": {"Authorization": "Bearer ${TOKEN}"}}).generate("Hi")
    error = caught.value
    assert vendor.requests[0].headers["authorization"] == f"Bearer token-{KEY}-b"
    assert (error.__cause__, error.__context__) == (None, None)
    seen = [
        error,
        vars(error),
        traceback.format_exception(error),
        pickle.dumps(error),
        caplog.text,
        vendor.requests[0].path,
    ]
    assert "canar" not in repr(seen)


async def test_a_rotated_key_is_read_again_once_for_all_who_were_refused(boot_acme, vendor):
    class Store(modelbay.SecretStore):
        scheme, value, reads = "safe", "old-key-1", 0

        def read(self, locator):
            self.reads += 1
            return self.value

        @modelbay.hookimpl
        def modelbay_secret_store(self):
            return self

    store = Store()
    refusal = Canned.json({"error": "old-key-1 is revoked"}, 401, delay=0.05)
    vendor.play(lambda request: acme.answer() if request.headers["x-acme-key"] == "new-key-2" else refusal)
    entries = [acme.entry(vendor, {"api_key": "safe:k"}, name=name) for name in "ab"]
    registry = boot_acme({"providers": ["acme"], "plugins": ["safe"], "models": entries}, plugins={"safe": store})
    with pytest.raises(modelbay.AuthenticationError, match=r"\*\*\* is revoked"):
        await registry.get("a").agenerate("Hi")
    assert (store.reads, len(vendor.requests)) == (2, 1)

    store.value = "new-key-2"
    responses = await asyncio.gather(*(registry.get(name).agenerate("Hi") for name in "ab" * 20))
    assert ({response.text for response in responses}, store.reads) == ({"Paris"}, 3)


def test_nothing_ambient_is_sent(boot, vendor, monkeypatch, tmp_path):
    (tmp_path / ".netrc").write_text(f"machine 127.0.0.1 login me password {KEY}")
    (tmp_path / ".env").write_text(f"OPENAI_API_KEY={KEY}")
    monkeypatch.chdir(tmp_path)
    for name, value in {"HOME": str(tmp_path), "NETRC": str(tmp_path / ".netrc"), "OPENAI_API_KEY": KEY}.items():
        monkeypatch.setenv(name, value)
    vendor.play(Canned.json({"error": "who are you"}, 401))
    llm = boot([{"name": "a", "provider": "openai-compatible", "target": "m", "opts": {"base_url": vendor.url}}]).get(
        "a"
    )
    with pytest.raises(modelbay.AuthenticationError):
        llm.generate("Hi")
    assert "authorization" not in vendor.requests[0].headers
    with pytest.raises(modelbay.InvalidRequestError, match="no request option"):
        llm.generate("Hi", base_url="http://127.0.0.1:9")


def test_a_variables_value_is_not_in_the_repr_of_a_catalog(boot_acme, monkeypatch):
    monkeypatch.setenv("ACME_KEY", KEY)
    providers = {"acme": {"opts": {"api_key": "${ACME_KEY}"}}}
    registry = boot_acme({"providers": providers, "models": [{"name": "a", "provider": "acme", "target": "m"}]})
    assert KEY not in repr(registry.catalog.providers)


@pytest.mark.parametrize("echo", [lambda key: Canned.json({key: "a"}), lambda key: Canned.json(key[:50] + "...", 400)])
def test_a_long_key_that_was_cut_short_is_removed_too(acme_llm, vendor, echo):
    vendor.play(echo(KEY * 5))
    with pytest.raises(modelbay.CallError) as caught:
        acme_llm(opts={"api_key": f"literal:{KEY * 5}"}).generate("Hi")
    assert "canary" not in str(caught.value)


def test_a_hook_that_fails_does_not_print_its_secret(problems):
    class Options(modelbay.Options):
        token: modelbay.Secret

    class Careless:
        @modelbay.hookimpl
        def modelbay_plugin_options(self):
            return Options

        @modelbay.hookimpl
        def modelbay_observer(self, options):
            int(options.token.reveal())

    plugins = {"careless": {"opts": {"token": f"literal:{KEY}"}}}
    models = [{"name": "a", "provider": "acme", "target": "m"}]
    (problem,) = problems(
        {"providers": ["acme"], "plugins": plugins, "models": models}, plugins={"careless": Careless()}
    )
    assert "ValueError" in problem.cause and KEY not in problem.cause
