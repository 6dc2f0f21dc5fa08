"""What only a whole interpreter can show: imports, forks, signals and exits."""

import ast
import importlib
import itertools
import json
import os
import signal
import subprocess
import sys
import textwrap
import zlib
from pathlib import Path

import pytest

import modelbay
from modelbay.testing import Canned
from support import acme

BOOT = """
import asyncio, os, sys, modelbay
from support import acme
registry = modelbay.load("catalog.yaml", plugins={"acme": acme})
llm = registry.get("fast")
"""


@pytest.fixture
def python(tmp_path, vendor):
    (tmp_path / "catalog.yaml").write_text(json.dumps([acme.entry(vendor, timeout=120)]))
    environment = {**os.environ, "PYTHONPATH": str(Path(acme.__file__).parents[1])}

    def start(source, prelude=BOOT):
        warnings = ["-W", "error", "-W", "ignore:This process:DeprecationWarning"]
        command = [sys.executable, *warnings, "-c", prelude + textwrap.dedent(source)]
        return subprocess.Popen(command, cwd=tmp_path, env=environment, text=True, stdout=-1, stderr=-1)

    return start


def test_importing_changes_nothing(python, tmp_path):
    (tmp_path / ".env").write_text("SNEAKED_IN=1")
    source = """
        import logging, os, sys, threading
        before = dict(os.environ), list(sys.meta_path)
        sys.addaudithook(lambda event, _: event in ("socket.connect", "socket.getaddrinfo") and print(event))
        from modelbay import *
        assert (dict(os.environ), sys.meta_path) == before
        assert threading.active_count() == 1 and not logging.root.handlers
        unwanted = ("modelbay_", "openai", "google.", "boto", "jsonschema")
        print([name for name in sys.modules if name.startswith(unwanted)])
    """
    assert python(source, prelude="").communicate() == ("[]\n", "")


def test_programs_get_the_names_that_type_checkers_see():
    source = ast.parse(Path(modelbay.__file__).read_text(encoding="utf-8"))
    for_typing = {
        alias.name: importlib.import_module(f"modelbay.{node.module}")
        for node in ast.walk(source)
        if isinstance(node, ast.ImportFrom) and node.level == 1
        for alias in node.names
    }
    assert sorted(for_typing) == sorted(modelbay.__all__) == dir(modelbay)
    assert [name for name, home in for_typing.items() if getattr(modelbay, name) is not getattr(home, name)] == []
    assert not hasattr(modelbay, "Watchdog")


@pytest.mark.parametrize(
    "source",
    [
        "llm.generate('Hi')",
        "asyncio.run(llm.agenerate('Hi')); asyncio.run(llm.agenerate('Hi'))",
        "events = llm.stream('Hi'); next(events)",
        "async def main(): return await anext(llm.astream('Hi'))\nasyncio.run(main())",
        "llm.generate('Hi'); del llm, registry; import gc; gc.collect()",
    ],
)
def test_a_program_that_closes_nothing_exits_without_a_word(python, vendor, source):
    vendor.play(
        lambda request: Canned.events([{"text": "a"}], end="stall") if request.json["stream"] else acme.answer()
    )
    process = python(source)
    assert (*process.communicate(), process.returncode) == ("", "", 0)


def test_a_model_may_be_collected_in_its_own_thread(python):
    source = """
        import asyncio, gc, sys, threading
        from modelbay.testing import FakeLlm

        def collect_while_the_loop_is_paused(*_):
            if dropped and asyncio._get_running_loop() is None:
                sys.setprofile(None)
                gc.collect()

        gc.disable()
        dropped = False
        threading.setprofile(collect_while_the_loop_is_paused)
        llm = FakeLlm("Hi")
        llm.cycle = llm
        llm.generate("Hi")
        (thread,) = [thread for thread in threading.enumerate() if thread.name == "modelbay"]
        del llm
        dropped = True
        thread.join(60)
        print(thread.is_alive())
    """
    assert python(source, prelude="").communicate() == ("False\n", "")


@pytest.mark.parametrize("ending", ["loop.close()", "loop.close(); registry.close()"])
def test_a_loop_that_is_never_shut_down_leaves_no_open_session(python, vendor, ending):
    vendor.play(acme.answer())
    source = f"""
        import warnings
        warnings.simplefilter("ignore", ResourceWarning)  # about the program's own loop
        loop = asyncio.new_event_loop()
        print(loop.run_until_complete(llm.agenerate("Hi")).text)
        {ending}
    """
    assert python(source).communicate() == ("Paris\n", "")


@pytest.mark.parametrize("child_calls", [True, False])
def test_a_forked_child_has_its_own_connections_and_leaves_the_parents_alone(python, vendor, child_calls):
    vendor.play(acme.either)
    source = f"""
        llm.generate("before")
        if (child := os.fork()) == 0:
            if {child_calls}:
                assert llm.generate("child").text == list(llm.stream("child"))[-1].text == "child"
            sys.exit(0)
        print(os.waitpid(child, 0)[1], llm.generate("after").text)
    """
    assert python(source).communicate() == ("0 after\n", "")


@pytest.mark.parametrize("call", ["llm.generate('Hi')", "list(llm.stream('Hi'))", "asyncio.run(llm.agenerate('Hi'))"])
@pytest.mark.parametrize("earlier_calls", [0, 3])
def test_ctrl_c_stops_a_call_and_the_model_still_works(python, vendor, call, earlier_calls):
    def interrupt(request):
        process.send_signal(signal.SIGINT)
        return Canned(end="stall")

    vendor.play(*[acme.answer()] * earlier_calls, interrupt, acme.answer().but(delay=0.2))
    process = python(
        f"""
        import signal
        signal.signal(signal.SIGINT, signal.default_int_handler)
        for _ in range({earlier_calls}):  # after which a blocking call runs in this thread
            llm.generate("Hi")
        try:
            {call}
        except KeyboardInterrupt:
            print(llm.generate("Hi").text)
        """
    )
    assert process.communicate() == ("Paris\n", "")
    assert len(vendor.hung_up) == 1


def bomb():
    compressor = zlib.compressobj(9, wbits=31)
    first, more = (compressor.compress(b" " * (64 << 20)) + compressor.flush(zlib.Z_FULL_FLUSH) for _ in "12")
    return Canned(itertools.chain([first], itertools.repeat(more * 16)), headers={"content-encoding": "gzip"})


FLOODS = {
    "endless line": (lambda: Canned(itertools.repeat(b"x" * (1 << 20))), "over the limit of 64 MiB"),
    "endless events": (lambda: Canned(itertools.repeat(b'data: {"text":"a"}\n\n' * 9999)), "over the limit"),
    "compression bomb": (bomb, "over the limit of 64 MiB"),
    "deep nesting": (lambda: Canned([b'{"a":' * 1_000_000]), "nested too deeply"),
}


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces this memory cap")
@pytest.mark.parametrize("call", ["llm.generate('Hi')", "list(llm.stream('Hi'))"])
@pytest.mark.parametrize("flood", FLOODS)
def test_a_flood_is_refused_under_a_memory_cap(python, vendor, call, flood):
    make, words = FLOODS[flood]
    vendor.play(make())
    source = f"""
        import resource
        resource.setrlimit(resource.RLIMIT_DATA, (400 << 20, 400 << 20))
        try:
            {call}
        except modelbay.ProtocolError as error:
            print(error)
    """
    output, errors = python(source).communicate()
    assert words in output and errors == ""


@pytest.mark.parametrize("switch", ["enable", "disable"])
def test_a_boot_leaves_the_garbage_collector_as_it_was(python, tmp_path, switch):
    entry = {"name": "fast", "provider": "local", "target": "smol", "opts": {"base_url": "http://127.0.0.1:9/v1"}}
    (tmp_path / "installed.yaml").write_text(json.dumps([entry]))
    source = f"import gc, modelbay; gc.{switch}(); modelbay.load('installed.yaml'); print(gc.isenabled())"
    assert python(source, prelude="").communicate() == (f"{switch == 'enable'}\n", "")
