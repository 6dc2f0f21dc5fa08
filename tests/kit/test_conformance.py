"""The suite passes a sound adapter, and each of its checks catches the flaw that it is there for."""

import asyncio
import contextlib
import json
import netrc
import os
import socket
import subprocess
import sys
import time
import urllib.request
from types import SimpleNamespace

import pytest

from modelbay import BaseLlm, Embeddings, FinishReason, LlmResponse, Message, Usage, hookimpl
from modelbay.testing import Canned, FakeLlm, Recording
from modelbay.testing.conformance import Conformance, InProcessConformance
from modelbay.wire import JsonLines, SseParser
from support.toy_adapter import END, GREETING, RECORDINGS, RETRIEVALS, ToyLlm, ToyRetriever, ToyV1, ToyV2, toy_provider

V2_PLUGIN = SimpleNamespace(modelbay_response_shapes=hookimpl(lambda: [ToyV2]))
V2_RECORDINGS = [
    Recording.of(Canned.json({"said": "Héllo", **END}), GREETING),
    Recording.of(Canned.events([{"said": "Héllo", **END}]), GREETING),
]


class TestASoundAdapter(Conformance):
    provider = "toy"
    plugins = {"toy": toy_provider(ToyRetriever), "toy-v2": V2_PLUGIN}
    recordings = (*RECORDINGS, *V2_RECORDINGS, *RETRIEVALS)


class TestASoundInProcessModel(InProcessConformance):
    provider = "toy"
    plugins = {"toy": toy_provider(lambda *_: FakeLlm(lambda request: request.messages[0].text))}


class NaiveLlm(BaseLlm):
    """An adapter as it is often first written: it works on a good day."""

    def __init__(self, model, options):
        super().__init__(model)
        key = os.environ.get("TOY_API_KEY") or (options.api_key and options.api_key.reveal())
        self.url = f"{options.base_url}/talk?key={key}"

    def post(self, body):
        try:
            with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(self.url, body) as response:
                for line in response:
                    if line.strip():
                        self.events.append(json.loads(line.removeprefix(b"data: ")))
        except urllib.error.HTTPError as error:
            error.close()
            raise

    async def complete(self, request, call):
        self.events = []
        await asyncio.to_thread(self.post, json.dumps({"prompt": request.messages[-1].text}).encode())
        last = self.events[-1] if self.events else {}
        text = "".join(event.get("say", "") for event in self.events)
        return LlmResponse(
            Message.assistant(text), FinishReason.STOP, usage=Usage(last.get("in", 0), last.get("out", 0))
        )


def test_a_naive_adapter_reads_its_recordings_and_still_fails(failures):
    found = failures(NaiveLlm, recordings=RECORDINGS[:2])
    assert set(found) == {
        "a_cut_reply_is_never_taken_for_whole",
        "a_renamed_key_is_never_misread",
        "all_of_a_request_is_sent_or_refused",
        "failures_are_typed",
        "no_ambient_credentials_are_sought",
        "no_secret_is_shown",
        "one_instance_serves_concurrent_calls",
        "the_build_is_offline",
        "the_entry_decides_the_model_and_the_credentials",
    }
    assert "plain, with 'in' renamed: input_tokens is 0 instead of 3" in found["a_renamed_key_is_never_misread"]
    assert "reads the variable TOY_API_KEY" in found["the_build_is_offline"]
    assert "the URL: shows the secret" in found["no_secret_is_shown"]


def test_a_version_without_a_recording_is_named(failures):
    found = failures(ToyLlm, "version", {"toy-v2": V2_PLUGIN}, recordings=[*RECORDINGS, V2_RECORDINGS[0]])
    assert found["each_accepted_version_has_a_recording"].splitlines()[1:] == ["  toy v2: reads no streamed recording"]


class Closed(ToyV1):
    def read(self, document):
        if document.keys() - {"say", "call", "end", "in", "out"}:
            raise ValueError
        super().read(document)


class Trusting(ToyV1):
    def close(self):
        self.reply.finish("done", FinishReason.STOP)
        self.reply.usage = Usage(3, 2)


class DecodesEachChunk(SseParser):
    def feed(self, chunk):
        return super().feed(chunk.decode(errors="ignore").encode())


@pytest.mark.parametrize(
    ("flaw", "check", "finding"),
    [
        ({"shapes": [Closed]}, "metadata", "plain, with a new object at the top: raises DriftError"),
        ({"shapes": [Trusting]}, "a_cut", "text is 'Hé' instead of 'Héllo'"),
        ({"framing": DecodesEachChunk}, "split", "one byte at a time"),
        ({"values_to_redact": lambda self: []}, "secret", "the error: shows the secret"),
    ],
)
def test_each_flaw_is_caught(failures, flaw, check, finding):
    [message] = failures(type("Flawed", (ToyLlm,), flaw), check).values()
    assert finding in message


async def ignores_the_order(self, request, call):
    return Embeddings.of([row["vector"] for row in await self._rows({"texts": request.texts}, call)], Usage(2, 0))


async def drops_the_query(self, request, call):
    return await ToyRetriever.rank_documents(self, request.replace(query="?"), call)


async def counts_no_tools(self, request, call):
    return await ToyRetriever.count_input_tokens(self, request.replace(tools=()), call)


@pytest.mark.parametrize(
    ("flaw", "check", "finding"),
    [
        ({"embed_batch": ignores_the_order}, "as_expected", "embed: vectors is"),
        ({"embed_batch": ignores_the_order}, "renamed", "with 'vector' renamed: raises KeyError"),
        ({"rank_documents": drops_the_query}, "a_request", "rerank, the texts: 'Hello query' is not in"),
        ({"count_input_tokens": counts_no_tools}, "a_request", "count_tokens, tools: 'first_tool' is not in"),
    ],
)
def test_flaws_in_other_operations_are_caught(failures, flaw, check, finding):
    [message] = failures(type("Flawed", (ToyRetriever,), flaw), check, recordings=RETRIEVALS).values()
    assert finding in message


def test_an_in_process_model_that_blocks_the_loop_is_caught():
    class Blocks(FakeLlm):
        async def complete(self, request, call):
            time.sleep(0.5)  # noqa: ASYNC251
            return await super().complete(request, call)

    suite = TestASoundInProcessModel()
    suite.plugins = {"toy": toy_provider(lambda *_: Blocks("Hi"))}
    with suite._bench({}) as bench, pytest.raises(pytest.fail.Exception, match="plain: goes on for over"):
        suite.test_a_timeout_ends_the_call(bench)


def test_an_adapter_of_json_lines_passes(failures):
    lines = Recording.of(Canned.lines([{"say": "Hé"}, {"say": "llo", **END}]), GREETING)
    assert not failures(type("Lines", (ToyLlm,), {"framing": JsonLines}), recordings=[RECORDINGS[0], lines])


def test_a_wrong_expectation_is_reported(failures):
    wrong = [RECORDINGS[0].replace(expected=GREETING.replace(usage=Usage(4))), RECORDINGS[3].replace(status=400)]
    [message] = failures(ToyLlm, "as_expected", recordings=wrong).values()
    assert "plain: input_tokens is 3 instead of 4" in message
    assert "throttled: gives InvalidRequestError" in message


def test_optional_keys_are_not_renamed(failures):
    done = RECORDINGS[2].replace(body=RECORDINGS[2].body.replace('"end": "call"', '"end": "done"'))
    done = done.replace(body=done.body.replace('"say": ""', '"say": "Hi"'), expected=done.expected.replace(text="Hi"))
    assert "with 'call' renamed" in failures(ToyLlm, "renamed", recordings=[done])["a_renamed_key_is_never_misread"]
    assert not failures(ToyLlm, "renamed", recordings=[done], optional_keys={"call"})


def test_the_guard_blocks_what_a_build_attempts_even_if_the_error_is_swallowed(failures, tmp_path, monkeypatch):
    monkeypatch.setenv("TOY_TOKEN", "made-up")
    seen = []
    with socket.create_server(("127.0.0.1", 0)) as listener:

        def build(target, options):
            seen.append(os.environ.get("TOY_TOKEN"))
            with socket.socket() as client, contextlib.suppress(OSError):
                client.connect(listener.getsockname())
            with contextlib.suppress(OSError):
                socket.getaddrinfo("127.0.0.1", 1)
            with contextlib.suppress(OSError):
                subprocess.run([sys.executable, "-c", f"open({str(tmp_path / 'ran')!r}, 'w')"])
            with contextlib.suppress(OSError):
                netrc.netrc()
            return ToyLlm(target, options)

        [message] = failures(build, "offline").values()
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()
    for attempt in ("connects to", "looks up the host", "starts the program", "opens ~", "variable TOY_TOKEN"):
        assert attempt in message
    assert seen == [None]
    assert not (tmp_path / "ran").exists()
    assert os.environ["TOY_TOKEN"] == "made-up"


def test_the_rest_of_the_kit_needs_no_pytest():
    code = "import sys, modelbay.testing; print('pytest' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "False\n"
