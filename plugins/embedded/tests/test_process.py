"""The first download, the terminal and the exit: each in a new process, with an empty cache and a loopback hub."""

import json
import shutil
import subprocess
import sys
import threading
from hashlib import sha256
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from support.servers import INSTALLED, ROOT, model_folder

COMMIT = "c" * 40
PRELUDE = "import asyncio, os, modelbay\nllm = modelbay.load('catalog.yaml').get('m')\n"
ASK = """
try:
    print(llm.generate("What is the capital of France?", max_tokens=8, temperature=0).text)
except modelbay.CallError as error:
    print(type(error).__name__, error)
"""


class HubHandler(BaseHTTPRequestHandler):
    """As much of Hugging Face as one download takes."""

    def do_GET(self):
        hub = self.server
        hub.requests.append((self.command, self.path, self.headers["authorization"]))
        if status := hub.failures and hub.failures.pop():
            self.start(status, 0, **{"x-error-message": f"refused {self.headers['authorization']}"})
        elif self.path.startswith("/api/"):
            files = [{"rfilename": str(file.relative_to(hub.folder))} for file in hub.folder.rglob("*.*")]
            body = json.dumps({"id": "owner/model", "sha": COMMIT, "siblings": files}).encode()
            self.start(200, len(body))
            self.wfile.write(body)
        else:
            file = hub.folder / self.path.split("/", 5)[5]
            self.start(200, file.stat().st_size, etag=sha256(file.name.encode()).hexdigest())
            if self.command == "GET" and not (file.suffix == ".safetensors" and hub.closing.wait(hub.delay)):
                with file.open("rb") as content:
                    shutil.copyfileobj(content, self.wfile)

    do_HEAD = do_GET  # noqa: N815

    def start(self, status, size, **headers):
        self.send_response(status)
        for name, value in {"content-length": size, "x-repo-commit": COMMIT, **headers}.items():
            self.send_header(name, value)
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def hub(tmp_path):
    with ThreadingHTTPServer(("127.0.0.1", 0), HubHandler) as hub:
        hub.requests, hub.failures, hub.delay, hub.closing, hub.folder = [], [], 0, threading.Event(), tmp_path / "hub"
        hub.folder.mkdir()
        for name in ("config.json", "tokenizer.json", "model.safetensors", "modeling.py", "pytorch_model.bin"):
            (hub.folder / name).write_text("{}")
        threading.Thread(target=hub.serve_forever, args=(0.02,)).start()
        yield hub
        hub.closing.set()
        hub.shutdown()


@pytest.fixture
def run(hub, tmp_path):
    def run(code, before="", **entry):
        entry = {"name": "m", "provider": "embedded", "target": "owner/model", **entry}
        (tmp_path / "catalog.yaml").write_text(json.dumps([entry]))
        environment = {
            "HOME": str(tmp_path),
            "HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}",
            "HF_HUB_DISABLE_TELEMETRY": "1",
            "HF_HUB_DOWNLOAD_TIMEOUT": "100",  # by default it starts again after 10 s of silence
            "RAYON_NUM_THREADS": "1",
            "HF_TOKEN": "ambient-canary",
            "NAMED": "named-canary",
        }
        command = [sys.executable, "-c", before + PRELUDE + code]
        result = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True, timeout=120)
        assert result.returncode == 0, result.stderr
        return result

    return run


def downloads(hub):
    return sorted(
        path.rpartition("/")[2] for method, path, _ in hub.requests if method == "GET" and "/resolve/" in path
    )


def test_boot_neither_downloads_nor_imports_the_engine(hub, run):
    assert run("import sys; print({'mistralrs', 'huggingface_hub'} & {*sys.modules})").stdout == "set()\n"
    assert hub.requests == []


def test_the_probe_downloads_nothing(hub, run):
    assert "the first call will download" in run("print(asyncio.run(llm.probe()))").stdout
    assert downloads(hub) == []


@pytest.mark.parametrize(("opts", "sent"), [({}, None), ({"token": "env:NAMED"}, "Bearer named-canary")])
def test_only_data_is_fetched_and_only_a_named_token_is_sent(hub, run, opts, sent):
    assert "Downloading owner/model" in run(ASK, opts=opts).stderr
    assert downloads(hub) == ["config.json", "model.safetensors", "tokenizer.json"]
    assert {authorization for _, _, authorization in hub.requests} == {sent}


@pytest.mark.parametrize(
    ("status", "kind"), [(401, "ModelNotFoundError"), (404, "ModelNotFoundError"), (500, "ServerError")]
)
def test_a_refusal_is_an_error_without_the_token(hub, run, status, kind):
    hub.failures = [status]
    result = run(ASK, retries=0, opts={"token": "env:NAMED"})
    assert result.stdout.startswith(kind) and f"HTTP {status}" in result.stdout
    assert "canary" not in result.stdout + result.stderr


@pytest.mark.parametrize("status", [401, 500])
@pytest.mark.parametrize("call", ["llm.generate('Hi')", "asyncio.run(llm.probe())"])
def test_an_error_tracker_gets_no_token_from_a_failed_download(hub, run, status, call):
    hub.failures = [status]
    before = f"import sys; sys.path.append({str(ROOT / 'tests')!r}); from support.sentry import uploaded_for\n"
    code = f"try: {call}\nexcept modelbay.CallError as error: print(uploaded_for(error))"
    event = run(code, before, retries=0, opts={"token": "env:NAMED"}).stdout
    assert f"HTTP {status}" in event and "canary" not in event


def test_a_failed_download_is_tried_again(hub, run):
    hub.failures = [500]
    run(ASK)
    assert "model.safetensors" in downloads(hub)


def test_a_caller_can_give_up_on_a_download_and_exit(hub, run):
    hub.delay = 600
    code = "try: llm.generate('Hi', timeout=2)\nexcept modelbay.CallTimeoutError as error: print(error.phase)"
    assert run(code).stdout == "caller\n"


@pytest.mark.server
def test_a_slow_download_happens_once_and_outside_the_entrys_timeouts(hub, run):
    hub.folder, hub.delay = model_folder(), 10
    code = """
async def main():
    calls = [llm.agenerate("Hi", max_tokens=1, timeout=timeout) for timeout in (0.1, None, None)]
    for result in await asyncio.gather(*calls, return_exceptions=True):
        print(type(result).__name__, len(result.attempts))
asyncio.run(main())
"""
    first = run(code, timeout={"total": hub.delay, "idle": hub.delay})
    assert first.stdout == "CallTimeoutError 1\nLlmResponse 1\nLlmResponse 1\n"
    assert downloads(hub).count("model.safetensors") == 1

    hub.requests.clear()
    second = run(ASK)
    assert "Paris" in second.stdout
    assert (second.stderr, hub.requests) == ("", [])


@pytest.mark.server
def test_a_fork_is_refused_and_the_exit_is_clean_in_the_middle_of_an_answer(run):
    code = """
stream = llm.stream("Count.", max_tokens=4000, extra={"m": {"ignore_eos": True}})
next(stream)
if os.fork() == 0:
    try:
        llm.generate("Hi")
    except modelbay.UsageError as error:
        print(error, flush=True)
    os._exit(0)
os.wait()
"""
    result = run("import warnings; warnings.filterwarnings('ignore', '.*fork')" + code, target=str(model_folder()))
    assert "does not survive a fork" in result.stdout
    assert result.stderr == ""


@pytest.mark.server
def test_an_embedding_model_is_fetched_once_stores_no_id_and_exits_cleanly_at_work(hub, run, tmp_path):
    model_folder()
    hub.folder = INSTALLED / "minilm"
    code = """
print(llm.embed("Hi").dimensions)
try: llm.embed(["word " * 500] * 5000, timeout=0.2)
except modelbay.CallTimeoutError: pass
"""
    assert run(code, opts={"pooling": "mean"}).stdout == "384\n"
    assert downloads(hub).count("model.onnx") == 1
    hub.requests.clear()
    second = run(code, opts={"pooling": "mean"})
    assert (second.stdout, second.stderr, hub.requests) == ("384\n", "", [])
    # ONNX Runtime's telemetry would keep its id and its queue in the home folder.
    assert {path.name for path in tmp_path.iterdir()} == {".cache", "catalog.yaml", "hub"}
    assert [path.name for path in (tmp_path / ".cache").iterdir()] == ["huggingface"]


@pytest.mark.server
@pytest.mark.parametrize(
    ("model", "opts", "call"),
    [("smol", {}, "generate('Hi', max_tokens=2)"), ("minilm", {"pooling": "mean"}, "embed(['word ' * 99] * 9)")],
)
def test_under_gevent_the_engine_holds_up_no_timeout(run, model, opts, call):
    slow = "generate('word ' * 300, timeout=0.01)" if model == "smol" else "embed(['word ' * 500] * 60, timeout=0.01)"
    code = f"""
calls = [gevent.spawn(lambda: llm.{call}) for _ in range(4)]
print(len(gevent.joinall(calls, raise_error=True)))
try: llm.{slow}
except modelbay.CallTimeoutError: print("timed out")
"""
    patch = "import gevent.monkey; gevent.monkey.patch_all()\n"
    result = run(code, patch, target=str(model_folder().with_name(model)), opts=opts)
    assert (result.stdout, result.stderr) == ("4\ntimed out\n", "")
