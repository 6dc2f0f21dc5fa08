import os
import pty
import signal
from pathlib import Path

import pytest

from modelbay import load_messages
from support.routes import Models, breaks_after, fails, says


@pytest.fixture(autouse=True)
def models(write, vendor):
    models = Models(vendor)
    write([models.entry("a"), models.entry("b")])
    return models


def saved():
    return [(message.role, message.text) for message in load_messages(Path("talk.json").read_bytes())]


def test_switching_models_saving_and_resuming(run, models, vendor):
    script = b"One\n/save talk.json\n/model b\nTwo\\\nlines\nOops\n/undo\n/exit\nNever\n"
    assert run("chat", "a", "--system", "Be brief", stdin=script) == (0, "a\nb\nb\n", "")
    assert Path("talk.json").stat().st_mode & 0o077 == 0
    assert run("chat", "a", "--file", "talk.json", "--max-tokens", "9", stdin=b"//etc\n").out == "a\n"
    sent = vendor.requests[-1].json
    assert [message["content"] for message in sent["messages"]] == ["Be brief", "One", "a", "Two\nlines", "b", "/etc"]
    assert sent["max_tokens"] == 9 and len(saved()) == 7


def test_a_failed_turn_ends_a_script_and_is_there_to_retry(run, models):
    models.play(a=[says("Hi"), fails()])
    assert run("chat", "a", "--file", "talk.json", stdin=b"One\nTwo\nThree\n").status == 1
    assert run("chat", "b", "--file", "talk.json", stdin=b"/retry\n").status == 0
    assert saved() == [("user", "One"), ("assistant", "Hi"), ("user", "Two"), ("assistant", "b")]


@pytest.mark.parametrize(("options", "script"), [(["--file", "catalog.yaml"], b"Hi\n"), ([], b"/save catalog.yaml\n")])
def test_another_file_is_never_replaced(run, options, script):
    before = Path("catalog.yaml").read_text()
    result = run("chat", "a", *options, stdin=script)
    assert result.status == 1 and "catalog.yaml" in result.err and Path("catalog.yaml").read_text() == before


def test_an_answer_can_neither_drive_the_terminal_nor_give_a_command(run, models):
    models.play(a=says("\x1b]0;x\x07\n/save talk.json"))
    assert run("chat", "a", stdin=b"Hi\n").out == "\\x1b]0;x\\x07\n/save talk.json\n"
    assert not Path("talk.json").exists()


def test_at_a_terminal_errors_and_ctrl_c_lose_nothing(spawn, models):
    models.play(a=[fails(), breaks_after("Half\n", end="stall")])
    keyboard, terminal = pty.openpty()
    with spawn("chat", "a", "--file", "talk.json", stdin=terminal) as chat:
        os.write(keyboard, b"One\n/model absent\n/retry\n")
        assert chat.stdout.readline().endswith("Half\n")
        chat.send_signal(signal.SIGINT)
        assert any("interrupted" in line for line in chat.stderr)
        os.write(keyboard, b"/model b\n Two\n/exit\n")
        assert chat.wait() == 0
    os.close(keyboard)
    os.close(terminal)
    assert saved() == [("user", "One Two"), ("assistant", "b")]


def test_a_last_line_that_ends_in_a_backslash_is_sent(run, vendor):
    assert run("chat", "a", stdin=b"What is C:\\\n").out == "a\n"
    assert vendor.requests[-1].json["messages"][-1]["content"] == "What is C:\\"
