"""A real `modelbay serve`, in a process of its own."""

import http.client
import json
import os
import re
import signal
import subprocess
import sys
import time
from contextlib import closing

KEY = "gateway-test-key-0123"
EVERY_NAME = {"key": f"literal:{KEY}", "owner": "search", "models": ["*"]}


def catalog(models, *, plugins=(), **opts):
    providers = sorted({entry["provider"] for entry in models if "provider" in entry})
    gateway = {"opts": {"keys": [EVERY_NAME], **opts}}
    return {"providers": providers, "plugins": {"gateway": gateway, **dict(plugins)}, "models": models}


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.01)


class Gateway:
    """Use it as a context manager. `url` is `None` if it refused to start."""

    def __init__(self, folder, catalog, *arguments, memory_mb=None):
        self.path, self._log = folder / "catalog.yaml", folder / "gateway.log"
        self.path.write_text(json.dumps(catalog))
        cap = ["prlimit", f"--data={memory_mb << 20}"] if memory_mb else []
        command = [*cap, sys.executable, "-m", "modelbay", "serve", "--catalog", self.path, "--port", "0", *arguments]
        with self._log.open("w") as log:
            self.process = subprocess.Popen(command, stdout=log, stderr=log, start_new_session=True)
        wait_until(lambda: "/v1\n" in self.log or self.process.poll() is not None)
        found = re.search(r"http://[\d.]+:(\d+)/v1", self.log)
        self.port = found and int(found[1])
        self.url = found and f"http://127.0.0.1:{self.port}/v1"

    @property
    def log(self):
        return self._log.read_text()

    def reload(self, catalog):
        before = self.log.count("reloaded")
        self.path.write_text(json.dumps(catalog))
        self.process.send_signal(signal.SIGHUP)
        wait_until(lambda: self.log.count("reloaded") > before)

    def send(self, path, body=None, key=KEY):
        """The status and the text of the reply."""
        data = body if isinstance(body, bytes | None) else json.dumps(body).encode()
        with closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=60)) as connection:
            connection.request("GET" if body is None else "POST", path, data, {"authorization": f"Bearer {key}"})
            with connection.getresponse() as response:
                return response.status, response.read().decode()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        if self.process.poll() is None:
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()
        assert "Traceback" not in self.log, self.log
