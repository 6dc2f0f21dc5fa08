"""Real distributions, installed from wheels into folders that a fresh interpreter has on its path."""

import json
import os
import subprocess
import sys
import sysconfig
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
TOOLS = """
import modelbay, pathlib
with pathlib.Path("imported.txt").open("a") as record:
    print(__name__, file=record)

class Word(modelbay.Options):
    word: str

class Adds(modelbay.Wrapper):
    async def run(self, request, call):
        response = await self.inner.run(request, call)
        return response.replace(message=modelbay.Message.assistant(f"{response.text} {self.word}"))

class Last(modelbay.Route):
    async def run(self, request, call):
        return await self.first_to_answer(self.members[::-1], request, call)

def adds(llm, options):
    wrapper = Adds(llm)
    wrapper.word = options.word
    return wrapper

@modelbay.hookimpl
def modelbay_plugin_options():
    return Word

@modelbay.hookimpl
def modelbay_wrapper():
    return modelbay.WrapperFactory("adds", Word, adds)

@modelbay.hookimpl
def modelbay_route():
    return modelbay.RouteFactory("last", modelbay.Options, lambda members, options: Last(members))

def main(command):
    with command.load() as registry:
        print(command.options.word, command.arguments, registry.get("top").generate("Hi").text)
    return 7
"""
ENTRY_POINTS = {"tools": "[modelbay.plugins]\ntools = tools\n[modelbay.commands]\ngreet = tools:main\n"}
REQUIRES = {"future": "modelbay<9,>=8", "picky": "modelbay (==0.0.1)", "calm": "modelbay[testing]>=0.1"}
DISTRIBUTIONS = {
    "tools": ("", TOOLS),
    "future": ("future", PROVIDER),
    "picky": ("picky", PROVIDER),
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
            fields = f"Name: {name.replace('_', '-')}\nVersion: 1.2\nRequires-Dist: {REQUIRES.get(name, 'modelbay')}"
            archive.writestr(f"{info}/METADATA", f"Metadata-Version: 2.1\n{fields}\n")
            archive.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
            entry_points = ENTRY_POINTS.get(name, f"[modelbay.providers]\n{provider} = {name}\n")
            archive.writestr(f"{info}/entry_points.txt", entry_points)
            archive.writestr(f"{info}/RECORD", "")
        install = [
            "-m",
            "uv",
            "pip",
            "install",
            "-q",
            "--no-index",
            "--no-deps",
            "--no-cache",
            "--python",
            sys.executable,
        ]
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


def test_a_distribution_adds_a_wrapper_a_route_and_a_command_once_it_is_permitted(run):
    models = using("calm", "spy") + "- {name: top, route: last, members: [calm, spy], wrap: [{adds: {word: indeed}}]}"
    without = "providers: [calm, spy]\nmodels:\n" + models
    permitted = "plugins: {tools: {opts: {word: Hello}}}\n" + without
    installed = "tools calm spy_one"
    status, output, imported = run(installed, permitted, "--help")
    assert (status, imported) == (0, []) and "greet" in output and "From tools 1.2" in output
    status, output, imported = run(installed, without, "greet")
    assert (status, imported) == (1, []) and "does not permit" in output
    status, output, imported = run(installed, without, "check")
    assert "no wrapper named 'adds'" in output and "no route named 'last'" in output and "tools" not in imported
    arguments = ("greet", "a", "--catalog", "catalog.yaml", "--b", "--", "--env")
    assert run(installed, permitted, *arguments)[:2] == (7, "Hello ['a', '--b', '--', '--env'] spy_one indeed\n")
    assert {"wrapper.adds", "route.last"} <= json.loads(run(installed, permitted, "schema")[1])["$defs"].keys()


def test_a_plugin_for_another_version_of_the_core_says_so(run):
    status, output, imported = run("future picky", using("future", "picky"), "check")
    assert (status, imported) == (1, [])
    assert "needs modelbay<9,>=8, but this is modelbay 0.1" in output and "needs modelbay (==0.0.1)" in output


def test_the_script_and_the_module_find_the_same_routers(tmp_path):
    (tmp_path / "mine.py").write_text("def choose(request): return 'a'")
    catalog = "[{name: a, provider: local, target: m}, {name: r, router: [a], choose: 'mine:choose'}]"
    (tmp_path / "catalog.yaml").write_text(catalog)
    for command in ([sys.executable, "-m", "modelbay"], [os.path.join(sysconfig.get_path("scripts"), "modelbay")]):
        assert "is ok" in subprocess.check_output([*command, "check"], cwd=tmp_path, text=True)
