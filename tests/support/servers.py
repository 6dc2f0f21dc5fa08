"""Real servers on free loopback ports. `nox -s servers` installs them; a test that needs an absent one is skipped."""

import contextlib
import http.client
import os
import random
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
INSTALLED = ROOT / ".servers"
#: Gives the test model a way to see tools and call them, which its own template lacks.
TOOL_TEMPLATE = ROOT / "examples" / "support" / "tool_chat.jinja"
HOST = "127.0.0.1"
#: The name under which the model servers serve the test model.
MODEL = "smol"
#: The API key of the model servers, and Vault's root token.
KEY = "test-key"


def program(name):
    search = os.pathsep.join(
        [*(str(INSTALLED / prefix / "bin") for prefix in ("programs", "ollama", "firefox")), *os.get_exec_path()]
    )
    return shutil.which(name, path=search) or pytest.skip(f"{name} is not installed; run `nox -s servers`")


def model_folder():
    """The test model as safetensors."""
    return _installed("smol", "the test model", "servers")


def _installed(path, what, session):
    if not (INSTALLED / path).exists():
        pytest.skip(f"{what} is not installed; run `nox -s {session}`")
    return INSTALLED / path


def _free_port():
    """Below the range that the system hands out, where another test could get it while the server is not yet up."""
    # Even ones only, since Vault takes the next port too.
    for port in random.SystemRandom().sample(range(20000, 32000, 2), 100):
        with contextlib.suppress(OSError), socket.create_server((HOST, port)):
            return port
    pytest.fail("found no free port")


class Server:
    """Runs while its `with` block does. `kill()` and `start()` imitate a crash and a restart on the same port.

    Attributes:
        url: What a client connects to.
        key: The credential that it wants, if any.
    """

    def __init__(self, command, *, url, health=None, key=None, environment=None, patience=60):
        """`command` and `url` have `{port}` in them. Without a `health` path, an open port counts as ready."""
        self.port = _free_port()
        self.url = url.format(port=self.port)
        self.key = key
        self._command = [str(word).replace("{port}", str(self.port)) for word in command]
        self._health = health
        self._environment = environment or {}
        self._patience = patience

    def __enter__(self):
        with contextlib.ExitStack() as stack:
            self._folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="modelbay-server-")))
            self.start()
            self._cleanup = stack.pop_all()
        return self

    def __exit__(self, *_):
        with self._cleanup:
            self.kill()

    @property
    def log(self):
        return (self._folder / "log").read_text(errors="replace")

    def start(self):
        # Nothing of the developer's own set-up, such as VAULT_ADDR or a proxy, reaches the server.
        environment = {"PATH": os.environ["PATH"], "HOME": str(self._folder), **self._environment}
        with (self._folder / "log").open("ab") as log:
            self._process = subprocess.Popen(
                self._command,
                cwd=self._folder,
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        deadline = time.monotonic() + self._patience
        try:
            while not self._is_ready():
                if self._process.poll() is not None or time.monotonic() > deadline:
                    pytest.fail(f"{self._command[0]} did not start:\n{self.log[-4000:]}")
                time.sleep(0.05)
        except BaseException:
            self.kill()
            raise

    def kill(self):
        if self._process.poll() is None:
            os.killpg(self._process.pid, signal.SIGKILL)
        self._process.wait()

    def pause(self):
        """Freeze it: connections are still accepted, and never answered."""
        os.killpg(self._process.pid, signal.SIGSTOP)

    def _is_ready(self):
        with contextlib.closing(http.client.HTTPConnection(HOST, self.port, timeout=5)) as connection:
            try:
                connection.connect()
                if self._health is None:
                    return True
                connection.request("GET", self._health, headers={"Authorization": f"Bearer {self.key}"})
                with connection.getresponse() as response:
                    return response.status == 200
            except OSError:
                return False


def llama_server(*arguments, tools=True, key=KEY, context=2048):
    """llama.cpp's server with the test model. `url` ends in /v1. `tools=False` keeps the model's own template."""
    command = [program("llama-server"), "--model", _installed("smol.gguf", "the test model", "servers")]
    command += ["--alias", MODEL, "--host", HOST, "--port", "{port}", "--offline", "--no-ui"]
    command += ["--ctx-size", context, "--parallel", 1, "--threads", 1]
    command += ["--chat-template-file", TOOL_TEMPLATE] if tools else []
    command += ["--api-key", key] if key else []
    return Server([*command, *arguments], url=f"http://{HOST}:{{port}}/v1", health="/health", key=key)


def llama_encoder(model, flag):
    """llama.cpp's server with `minilm` and `--embeddings`, or with `reranker` and `--reranking`."""
    command = [program("llama-server"), "--model", _installed(f"{model}.gguf", "the test model", "servers"), flag]
    command += ["--alias", model, "--host", HOST, "--port", "{port}", "--offline", "--no-ui", "--threads", 1]
    return Server(command, url=f"http://{HOST}:{{port}}/v1", health="/health")


@contextlib.contextmanager
def ollama_server():
    """Ollama with `smol` and `minilm`, made from the local files: nothing is pulled. `url` ends in /v1."""
    ollama = program("ollama")
    models = {name: _installed(f"{name}.gguf", "the test model", "servers") for name in (MODEL, "minilm")}
    environment = {"OLLAMA_NO_CLOUD": "1"}
    server = Server([ollama, "serve"], url=f"http://{HOST}:{{port}}/v1", health="/api/version", environment=environment)
    environment["OLLAMA_HOST"] = f"{HOST}:{server.port}"
    with server, tempfile.TemporaryDirectory() as folder:
        for name, path in models.items():
            Path(folder, "Modelfile").write_text(f"FROM {path.resolve()}\nPARAMETER num_thread 1\n")
            command = [ollama, "create", name]
            subprocess.run(command, cwd=folder, env={"HOME": folder, **environment}, check=True, capture_output=True)
        yield server


def vllm_server():
    """vLLM with the test model, from the environment that the `vllm` nox session makes. `url` ends in /v1."""
    command = [_installed("vllm/bin/python", "vLLM", "vllm"), "-m", "vllm.entrypoints.openai.api_server"]
    command += ["--model", model_folder(), "--served-model-name", MODEL, "--host", HOST, "--port", "{port}"]
    command += ["--max-model-len", 2048, "--enforce-eager", "--api-key", KEY, "--chat-template", TOOL_TEMPLATE]
    command += ["--enable-auto-tool-choice", "--tool-call-parser", "hermes"]
    environment = {
        # Without this, vLLM opens a socket to a public address to learn its own.
        "VLLM_HOST_IP": HOST,
        "GLOO_SOCKET_IFNAME": "lo",
        "VLLM_NO_USAGE_STATS": "1",
        "DO_NOT_TRACK": "1",
        "HF_HUB_DISABLE_TELEMETRY": "1",
        "HF_HUB_OFFLINE": "1",
        "VLLM_CPU_KVCACHE_SPACE": "1",
        "VLLM_CPU_OMP_THREADS_BIND": "nobind",
        "OMP_NUM_THREADS": "1",
    }
    url = f"http://{HOST}:{{port}}/v1"
    return Server(command, url=url, health="/health", key=KEY, environment=environment, patience=600)


def vault_server():
    """Vault in dev mode: unsealed, in memory, with KV version 2 at secret/. `key` is the root token."""
    command = [program("vault"), "server", "-dev", "-dev-no-store-token"]
    command += [f"-dev-root-token-id={KEY}", f"-dev-listen-address={HOST}:{{port}}"]
    # Vault calls itself healthy a moment before it has mounted secret/.
    return Server(command, url=f"http://{HOST}:{{port}}", health="/v1/secret/config", key=KEY)


def valkey_server(*arguments):
    """Valkey that saves nothing, so a restart forgets every key. `url` is a redis:// URL."""
    command = [program("valkey-server"), "--bind", HOST, "--port", "{port}", "--save", "", *arguments]
    return Server(command, url=f"redis://{HOST}:{{port}}/0")
