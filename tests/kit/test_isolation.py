"""What keeps a test away from real models, and a pasted key out of a boot error."""

import traceback

import pytest

from modelbay import CatalogError, Secret, SecretError, SecretStore, UsageError
from modelbay.testing import FakeLlm, isolated_registry
from support import acme


def test_a_fake_that_nothing_uses_is_refused(vendor):
    with pytest.raises(UsageError, match=r"target: fast.*override="):
        isolated_registry([acme.entry(vendor)], fakes={"fast": FakeLlm("Hi")}, plugins={"acme": acme})
    with isolated_registry([{"name": "any/*", "provider": "fake"}], fakes={"m": FakeLlm("Hi")}) as registry:
        assert registry.get("any/m").generate("Hello").text == "Hi"


def test_a_secret_in_a_catalog_given_as_data_keeps_its_value(vendor):
    entry = acme.entry(vendor)
    entry["opts"]["api_key"] = Secret.of("made-up-key")
    with isolated_registry([entry], plugins={"acme": acme}) as registry:
        assert registry.get(entry["name"]).primary.options.api_key.reveal() == "made-up-key"


@pytest.mark.parametrize("prefix", ["file:", "file:/", "file:~/keys/", "env:", ""])
@pytest.mark.parametrize(
    "key",
    [
        "sk-madeup",
        "hf_" + "madeUpKey" * 4,
        "made7Up/K7MDe+nG/bPxRfi",
        "1b9d6bcd-bbfd-4b2d-9b5d-ab8dfbbd4bed",
        '{"k": "v"}',
    ],
)
def test_a_pasted_key_is_in_no_boot_error(boot_acme, vendor, prefix, key):
    with pytest.raises(CatalogError) as caught:
        boot_acme([acme.entry(vendor, {"api_key": prefix + key})])
    assert key not in str(caught.value)


@pytest.mark.parametrize(
    "reference", ["file:/run/secrets/openai-api-key-2", "file:k8s/gpt4o.txt", "env:S3_OAUTH2_K8S_KEY"]
)
def test_an_ordinary_name_is_shown(boot_acme, vendor, reference):
    with pytest.raises(CatalogError, match=reference):
        boot_acme([acme.entry(vendor, {"api_key": reference})])


def test_a_stores_frames_are_left_out_of_its_errors():
    class Store(SecretStore):
        scheme = "made-up"

        def read(self, locator):
            token = acme.KEY
            raise OSError(token)

    with pytest.raises(SecretError, match="OSError") as caught:
        Secret(Store(), "path").refresh()
    assert caught.value.__context__ is None
    assert acme.KEY not in str([frame.f_locals for frame, _ in traceback.walk_tb(caught.tb.tb_next)])
