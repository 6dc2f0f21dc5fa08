import sys
from importlib.metadata import version
from pathlib import Path

import pytest

from support.chat_vendor import says


def test_version(run):
    assert run("--version") == (0, f"modelbay {version('modelbay')}\n", "")


@pytest.mark.parametrize("command", ["--help", "providers"])
def test_light_commands_import_nothing_heavy(spawn, command):
    with spawn(command, python=["-X", "importtime"]) as process:
        imported = {line.rpartition("|")[2].strip() for line in process.communicate()[1].splitlines()}
    assert process.returncode == 0 and "argparse" in imported
    assert not imported & {"asyncio", "aiohttp", "pydantic", "yaml", "modelbay_openai"}


def test_the_traceback_of_a_bug_has_no_locals(spawn, install, write):
    source = """
import os, modelbay
class Buggy(modelbay.BaseLlm):
    async def complete(self, request, call):
        key = os.environ["KEY"]
        raise ZeroDivisionError
@modelbay.hookimpl
def modelbay_provider_factory():
    return modelbay.ProviderFactory(modelbay.Options, lambda target, options: Buggy(target))
"""
    install("buggy-adapter", "buggy", source)
    write("- {name: m, provider: buggy, target: t}")
    with spawn("ask", "m", "Hi", PYTHONPATH="site", KEY="canary-77") as process:
        err = process.communicate()[1]
    assert process.returncode == 1 and "ZeroDivisionError" in err and "canary-77" not in err


def test_providers_lists_broken_and_duplicate_plugins_without_importing_them(run, install):
    install("twin-one", "twin", "raise RuntimeError")
    install("twin-two", "twin", "syntax error")
    install("watcher", "watch", "raise RuntimeError", group="modelbay.plugins")
    result = run("providers")
    rows = [line.split() for line in result.out.splitlines()]
    assert ["twin", "provider", "twin-one", "1.2", "duplicate"] in rows
    assert ["watch", "plugin", "watcher", "1.2", "-"] in rows
    assert result.status == 0 and "2 distributions claim the provider 'twin'" in result.err
    assert [row["distribution"] for row in run("providers", "--json").json if row["duplicate"]] == [
        "twin-one",
        "twin-two",
    ]
    assert not sys.modules.keys() & {"twin_one", "twin_two", "watcher"}


def test_new_plugin_makes_a_folder_once(run):
    made = run("new-plugin", "sample")
    assert made.status == 0 and Path(made.out.strip(), "pyproject.toml").is_file()
    assert "README.md" in made.err and "warning" not in made.err
    for taken in ("local", "vllm"):  # a provider's name, and a distribution's
        assert "warning: modelbay-vllm" in run("new-plugin", taken).err
    for name in ("sample", "../out"):
        refused = run("new-plugin", name)
        assert (refused.status, refused.out) == (1, "") and refused.err


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ((), "new-plugin"),
        (("aks",), "invalid choice"),
        (("--env", "prod", "check"), "options follow the command"),
        (("ask",), "NAME"),
        (("check", "--ofline"), "--ofline"),
        (("diff", "one.yaml"), "required: B"),
        (("ask", "fast", "Hi", "--timeout", "-1"), "seconds"),
        (("ask", "fast", "Hi", "--attach", "gone.png"), "is no file"),
        (("usage", "log", "--since", "01/02/2030"), "2030-01-31"),
    ],
)
def test_wrong_usage_says_what_is_wrong(run, arguments, words):
    result = run(*arguments)
    assert (result.status, result.out) == (2, "") and words in result.err


@pytest.mark.parametrize(
    "arguments",
    [
        ("--seed", "1", "fast", "-1 or", "2"),
        ("fast", "-1 or", "--seed", "1", "2"),
        ("fast", "--seed", "1", "--", "-1", "or", "2"),
    ],
)
def test_options_may_stand_anywhere(run, write, vendor, arguments):
    vendor.play(says("Hi"))
    write([{"name": "fast", "provider": "openai-compatible", "target": "m", "opts": {"base_url": vendor.url}}])
    assert run("ask", *arguments).status == 0
    assert (vendor.requests[0].json["seed"], vendor.requests[0].json["messages"][0]["content"]) == (1, "-1 or 2")
