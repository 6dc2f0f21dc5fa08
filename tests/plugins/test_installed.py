"""Real distributions, installed from wheels into folders that a fresh interpreter has on its path."""

import os
import subprocess
import sys
import zipfile

import pytest

PROVIDER = """
import modelbay, pathlib
with pathlib.Path("imported.txt").open("a") as record:
    print(__name__, file=record)

class Llm(modelbay.BaseLlm):
    async def complete(self, request, call):
        return modelbay.LlmResponse(modelbay.Message.assistant(__name__), modelbay.FinishReason.STOP)

@modelbay.hookimpl
def modelbay_provider_factory():
    return modelbay.ProviderFactory(modelbay.Options, lambda target, options: Llm(target), require_usage=False)
"""
DISTRIBUTIONS = {
    "spy_one": ("spy", PROVIDER),
    "spy_two": ("spy", PROVIDER),
    "calm": ("calm", PROVIDER),
    "crashing": ("crashing", "raise RuntimeError('no GPU here')"),
    "quitting": ("quitting", "import sys; sys.exit(3)"),
}


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    root = tmp_path_factory.mktemp("site")
    for name, (provider, source) in DISTRIBUTIONS.items():
        wheel, info = root / f"{name}-1.2-py3-none-any.whl", f"{name}-1.2.dist-info"
        with zipfile.ZipFile(wheel, "w") as archive:
            archive.writestr(f"{name}.py", source)
            archive.writestr(
                f"{info}/METADATA", f"Metadata-Version: 2.1\nName: {name.replace('_', '-')}\nVersion: 1.2\n"
            )
            archive.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
            archive.writestr(f"{info}/entry_points.txt", f"[modelbay.providers]\n{provider} = {name}\n")
            archive.writestr(f"{info}/RECORD", "")
        install = ["-m", "uv", "pip", "install", "-q", "--no-index", "--no-cache", "--python", sys.executable]
        subprocess.run([sys.executable, *install, "--target", root / name, wheel], check=True)
    (root / "link").symlink_to(root / "spy_one")
    (root / "damaged/damaged-1.dist-info").mkdir(parents=True)
    (root / "damaged/damaged-1.dist-info/entry_points.txt").write_text("[modelbay.providers]\nnonsense\n")
    return root


@pytest.fixture
def run(site, tmp_path):
    def run(installed, catalog, *arguments):
        (tmp_path / "catalog.yaml").write_text(catalog)
        (record := tmp_path / "imported.txt").write_text("")
        environment = {**os.environ, "PYTHONPATH": os.pathsep.join(str(site / name) for name in installed.split())}
        command = [sys.executable, "-m", "modelbay", *arguments]
        done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True, input="")
        assert "Traceback" not in done.stderr
        return done.returncode, done.stdout + done.stderr, record.read_text().split()

    return run


def using(*providers):
    return "".join(f"- {{name: {provider}, provider: {provider}, target: m}}\n" for provider in providers)


def test_a_distribution_is_listed_and_not_imported_until_permitted(run):
    status, output, imported = run("spy_one calm", using("calm"), "providers")
    assert (status, imported) == (0, []) and "spy-one" in output and "1.2" in output
    assert run("spy_one calm", using("calm"), "check")[::2] == (0, ["calm"])
    status, output, imported = run("spy_one calm", "providers: [calm]\nmodels:\n" + using("calm", "spy"), "check")
    assert (status, imported) == (1, ["calm"]) and "not permitted" in output
    assert run("spy_one calm", using("spy"), "ask", "spy", "Hi") == (0, "spy_one\n", ["spy_one"])


def test_broken_plugins_are_named_at_boot_and_listing_still_works(run):
    status, output, _ = run("crashing quitting damaged", using("crashing", "quitting"), "check")
    assert status == 1
    assert "crashing 1.2 failed to import: RuntimeError: no GPU here" in output and "quitting 1.2" in output
    status, output, _ = run("crashing quitting damaged", using("crashing"), "providers")
    assert status == 0 and "crashing" in output


def test_two_claims_to_one_name_are_an_error_unless_from_picks_one(run):
    status, output, imported = run("spy_one spy_two", using("spy"), "check")
    assert (status, imported) == (1, []) and "spy-one 1.2 and spy-two 1.2" in output
    pinned = "providers: {spy: {from: '%s'}}\nmodels:\n" + using("spy")
    assert run("spy_one spy_two", pinned % "Spy_Two>=1", "check")[::2] == (0, ["spy_two"])
    status, output, imported = run("spy_one spy_two", pinned % "spy-two>=2", "check")
    assert (status, imported) == (1, []) and "must come from spy-two>=2" in output


def test_one_distribution_seen_twice_is_loaded_once(run):
    assert run("spy_one link", using("spy"), "check")[::2] == (0, ["spy_one"])


def test_the_order_of_loading_is_fixed(run):
    assert run("spy_one calm", using("spy", "calm"), "check")[2] == ["calm", "spy_one"]
    assert run("calm spy_one", using("calm", "spy"), "check")[2] == ["calm", "spy_one"]
