import itertools
import signal
import subprocess
from pathlib import Path

import pytest

from modelbay.testing import Canned
from support.openai_replies import KEY, chat_stream, chunk, completion, entry, say


@pytest.fixture(autouse=True)
def catalog(write, vendor):
    write([entry(vendor.url, "openai-compatible")])
    vendor.play(say("Paris"))


def test_streams_the_answer_and_nothing_else(run, vendor):
    vendor.play(chat_stream({"reasoning": "Hmm."}, {"content": "Pa"}, {"content": "ris"}))
    assert run("ask", "m", "The", "capital?") == (0, "Paris\n", "")
    sent = vendor.requests[0].json
    assert sent["stream"] and sent["messages"] == [{"role": "user", "content": "The capital?"}]
    assert "max_tokens" not in sent


@pytest.mark.parametrize(
    ("arguments", "stdin", "prompt"),
    [
        ([], b"piped\n", "piped"),
        (["-"], b"\xef\xbb\xbfcaf\xc3\xa9\r\n", "café"),
        (["Sum it up"], b"  a\nb\n", "  a\nb\n\nSum it up"),
    ],
)
def test_standard_input_comes_before_the_prompt(run, vendor, arguments, stdin, prompt):
    assert run("ask", "m", *arguments, stdin=stdin).status == 0
    assert vendor.requests[0].json["messages"][0]["content"] == prompt


def test_options_reach_the_vendor(run, vendor):
    Path("dot.png").write_bytes(b"\x89PNG")
    options = "--max-tokens 7 --temperature 0 --top-p 0.5 --seed 3 --stop a --stop b --reasoning-effort low"
    assert run("ask", "m", "Hi", "--system", "Be brief", "--attach", "dot.png", *options.split()).status == 0
    sent = vendor.requests[0].json
    wanted = {"max_tokens": 7, "temperature": 0, "top_p": 0.5, "seed": 3, "stop": ["a", "b"], "reasoning_effort": "low"}
    assert sent.items() >= wanted.items()
    assert sent["messages"][0] == {"role": "system", "content": "Be brief"}
    assert "data:image/png;base64," in str(sent["messages"][1])


def test_json_has_the_exact_text_and_the_real_model(run, vendor):
    vendor.play(completion("a\x1b[2J\x9bé"))
    result = run("ask", "m", "Hi", "--json")
    assert result.out.isascii() and "\x1b" not in result.out
    assert result.json["text"] == "a\x1b[2J\x9bé"
    assert result.json["usage"] == {"input_tokens": 9, "output_tokens": 4}
    assert (result.json["finish_reason"], result.json["attempts"][0]["model"]) == ("stop", "some-model")


def test_control_characters_are_shown_as_text(run, vendor):
    pieces = ["\x1b", "]0;title\x07\x9b2J", "a\rb\x08\tc\r", "\nd\r", "e"]
    vendor.play(chat_stream(*({"content": piece} for piece in pieces)))
    assert run("ask", "m", "Hi").out == "\\x1b]0;title\\x07\\x9b2Ja\\rb\\x08\tc\r\nd\\re\n"


@pytest.mark.parametrize(
    ("delta", "finish", "out", "remark"),
    [
        ({"content": "Pa"}, "length", "Pa\n", "cut at the token limit"),
        ({"reasoning": "Hmm"}, "length", "", "reasoning used the whole budget"),
        ({"content": "Pa"}, "content_filter", "Pa\n", "filtered or refused by the vendor (content_filter)"),
    ],
)
def test_says_when_the_answer_is_incomplete(run, vendor, delta, finish, out, remark):
    vendor.play(chat_stream(delta, finish=finish))
    result = run("ask", "m", "Hi")
    assert (result.status, result.out) == (0, out)
    assert remark in result.err


def test_says_when_a_fallback_answered(run, write, vendor):
    model = entry(vendor.url, "openai-compatible")
    write([model, model | {"name": "spare"}, {"name": "safe", "fallback": ["m", "spare"]}])
    vendor.play(Canned.json({"error": {"message": "busy"}}, 503), say("Paris"))
    result = run("ask", "safe", "Hi")
    assert result.out == "Paris\n" and "m (some-model) failed first" in result.err


def test_a_vendors_error_shows_without_its_key_or_escapes(run, vendor):
    vendor.play(Canned.json({"error": {"message": f"bad key {KEY} \x1b[2J"}}, 401))
    result = run("ask", "m", "Hi")
    assert (result.status, result.out) == (1, "")
    assert "AuthenticationError" in result.err and "bad key" in result.err
    assert KEY not in result.err and "\x1b" not in result.err


def test_a_broken_stream_keeps_what_came_and_fails(run, vendor):
    vendor.play(Canned.events([chunk(content="Pa")]))
    result = run("ask", "m", "Hi")
    assert (result.status, result.out) == (1, "Pa\n") and "TruncatedStreamError" in result.err


def test_timeout(run, vendor):
    vendor.play(Canned(end="stall"))
    assert "CallTimeoutError" in run("ask", "m", "Hi", "--timeout", "0.05").err


@pytest.mark.parametrize(
    ("arguments", "stdin", "status", "message"),
    [
        (["m"], b" \n", 2, "no prompt after the name 'm'"),
        (["m"], b"\xff\xfe", 2, "not UTF-8"),
        (["m", "caf\udce9"], b"", 2, "not UTF-8"),
        (["m", "Hi", "--max-tokens", "0"], b"", 2, "above 0"),
        (["m", "Hi", "--temperature", "nan"], b"", 2, "take numbers"),
        (["m", "Hi", "--reasoning-effort", "lots"], b"", 2, "'high'"),
        (["m", "Hi", "--attach", "absent.png"], b"", 2, "absent.png"),
        (["M", "Hi"], b"", 1, "Did you mean 'm'?"),
        (["m", "Hi", "--env", "prod"], b"", 1, "catalog-prod.yaml: there is no such catalog"),
    ],
)
def test_mistakes_send_nothing(run, vendor, arguments, stdin, status, message):
    result = run("ask", *arguments, stdin=stdin)
    assert (result.status, result.out, vendor.requests) == (status, "", [])
    assert message in result.err


def test_ctrl_c_ends_quietly(spawn, vendor):
    vendor.play(Canned.events([chunk(content="Pa")], end="stall"))
    with spawn("ask", "m", "Hi") as process:
        assert process.stdout.read(2) == "Pa"
        process.send_signal(signal.SIGINT)
        assert (*process.communicate(), process.returncode) == ("\n", "", 130)


def test_a_closed_pipe_ends_quietly(spawn, vendor):
    stream = Canned.events([chunk(content="more\n")], gap=0.01)
    vendor.play(stream.but(chunks=itertools.cycle(stream.chunks)))
    with spawn("ask", "m", "Hi") as process:
        assert process.stdout.readline() == "more\n"
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == ("", 1)


def test_verbose_names_the_real_model_and_a_narrow_encoding_is_no_crash(spawn, vendor):
    vendor.play(say("café"))
    with spawn("ask", "m", "-v", stdin=subprocess.PIPE, PYTHONIOENCODING="ascii") as process:
        out, err = process.communicate("Hi")
    assert out == "caf\\xe9\n" and "model='some-model'" in err


def test_on_a_terminal_the_log_does_not_run_into_the_answer(spawn):
    with spawn("ask", "m", "Hi", "-v", stderr=subprocess.STDOUT) as process:
        assert process.communicate()[0].startswith("Paris\ncall name='m'")


def test_trace_shows_a_failed_exchange_without_the_key(run, vendor):
    vendor.play(Canned.json({"error": {"message": f"bad {KEY} \x9b2J"}}, 400, {"x-request-id": "req-7"}))
    result = run("ask", "m", "Hi", "--trace")
    assert (result.status, result.out) == (1, "")
    for line in (f"> POST {vendor.url}", '"content": "Hi"', "< 400", "< x-request-id: req-7"):
        assert line in result.err
    assert KEY not in result.err and "\x9b" not in result.err


def test_a_dry_run_prints_the_request_and_sends_nothing(run, vendor):
    result = run("ask", "m", "Hi", "--dry-run", "--tag", "customer=c-17")
    assert (result.status, result.err, vendor.requests) == (0, "", [])
    assert '"stream": true' in result.out and KEY not in result.out and "c-17" not in result.out


def test_a_dry_run_never_calls_a_model_that_it_could_not_stop(run, write, install):
    source = """
import modelbay, modelbay.testing
@modelbay.hookimpl
def modelbay_provider_factory():
    return modelbay.ProviderFactory(modelbay.Options, lambda model, options: modelbay.testing.FakeLlm("Called"))
"""
    install("modelbay-inproc", "inproc", source)
    write([{"name": "m", "provider": "inproc", "target": "x"}])
    result = run("ask", "m", "Hi", "--dry-run")
    assert (result.status, result.out) == (1, "") and "not called over HTTP" in result.err


def test_a_schema_gives_validated_json_or_nothing(run, write, vendor):
    write({"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}, "schema.json")
    vendor.play(completion('{"n": 7}'))
    assert run("ask", "m", "Hi", "--schema", "schema.json").json == {"n": 7}
    assert run("ask", "m", "Hi", "--schema", "schema.json", "--json").json["value"] == {"n": 7}
    vendor.play(completion('{"n": "seven"}'))
    assert run("ask", "m", "Hi", "--schema", "schema.json")[:2] == (1, "")


@pytest.mark.parametrize("text", ["", "[]", '{"type": "nonsense"}'])
def test_a_bad_schema_is_wrong_usage(run, write, vendor, text):
    write(text, "schema.json")
    result = run("ask", "m", "Hi", "--schema", "schema.json")
    assert (result.status, vendor.requests) == (2, []) and "schema.json holds no JSON Schema" in result.err
