"""What boot and the probe say of a target. None of this needs a model."""

import pytest

import modelbay
from modelbay import Media, Message


def entry(target, **opts):
    return [{"name": "m", "provider": "embedded", "target": target, "opts": opts}]


def made_up_model(folder, weights=("model.safetensors",)):
    folder.mkdir(parents=True)
    for name in ("config.json", "tokenizer.json", *weights):
        (folder / name).write_text("{}")


@pytest.mark.parametrize(("target", "opts"), [("./a/b", {}), ("a/b", {}), ("b", {"root": "a"})])
async def test_a_folder_is_relative_to_the_catalog(boot, tmp_path, target, opts):
    made_up_model(tmp_path / "a" / "b")
    assert await boot(entry(target, **opts)).get("m").probe() == f"its files are in {tmp_path / 'a' / 'b'}"


@pytest.mark.parametrize("target", ["./absent", "gpt2", "a/b/c", "a/..", "a/b?x=1", "https://host/a/b"])
def test_a_target_that_is_neither_fails_the_boot(boot, target):
    with pytest.raises(modelbay.CatalogError, match="no Hugging Face name"):
        boot(entry(target))


def test_a_missing_shard_fails_the_boot(boot, tmp_path):
    made_up_model(tmp_path / "m", ["model-00001-of-00003.safetensors", "model-00003-of-00003.safetensors"])
    with pytest.raises(modelbay.CatalogError, match="has no model-00002-of-00003"):
        boot(entry("./m"))


@pytest.mark.parametrize("opts", [{"chat_template": "absent.jinja"}, {"revision": "../x"}, {"token": "hf_pasted"}])
def test_wrong_options_fail_the_boot(boot, opts):
    with pytest.raises(modelbay.CatalogError, match=next(iter(opts))):
        boot(entry("owner/model", **opts))


def test_broken_files_are_an_error_that_falls_back_and_is_not_retried(boot, tmp_path):
    made_up_model(tmp_path / "m")
    llm = boot(entry("./m")).get("m")
    with pytest.raises(modelbay.CapabilityError):
        llm.generate(Message.user(Media("image/png", b"x")))
    with pytest.raises(modelbay.UnavailableError, match="cannot load") as caught:
        llm.generate("Hi")
    assert [attempt.outcome for attempt in caught.value.attempts] == ["failed"]
