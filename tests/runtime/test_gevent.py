"""Blocking calls in a program that gevent has patched."""

import contextlib
import json
import subprocess
import sys
import urllib.request
from concurrent.futures import ThreadPoolExecutor

import pytest

from support.routes import Models, says
from support.servers import Server

GREENLETS = """
from gevent import monkey
monkey.patch_all()
import gevent, modelbay

first, second = (modelbay.load("catalog.yaml") for _ in range(2))
jobs = [gevent.spawn(registry.get("a").generate, "Hi") for registry in (first, second) * 10]
jobs.append(gevent.spawn(lambda: list(first.get("a").stream("Hi", output={"type": "string"}))[-1]))
attempts = [job.get(timeout=60).attempts[0] for job in jobs]
assert max(a.started for a in attempts) < min(a.started + a.seconds for a in attempts), "they ran one by one"
first.close()
print(len(second.get("a").generate("Hi").text))
"""

APPLICATION = """
import modelbay

llm = modelbay.load(CATALOG).get("a")
llm.generate("Before the fork")

def application(environ, start_response):
    # Django's own connections work only if it is imported after gevent has patched the worker.
    from django.conf import settings
    from django.db import connection

    if not settings.configured:
        settings.configure(DATABASES={"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": ":memory:"}})
    text = llm.generate("Hi", timeout=30).text
    with connection.cursor() as cursor:  # Django refuses this where an event loop is running
        cursor.execute("select %s", [text])
        start_response("200 OK", [])
        return [cursor.fetchone()[0].encode()]
"""


@pytest.fixture
def models(vendor, tmp_path):
    models = Models(vendor)
    # By name, so that the lookup goes through the loop's executor.
    entry = models.entry("a", opts={"base_url": vendor.url.replace("127.0.0.1", "localhost") + "/v1"})
    (tmp_path / "catalog.yaml").write_text(json.dumps([entry]))
    return models


def test_greenlets_call_side_by_side_on_two_registries(models, tmp_path):
    models.play(a=says(json.dumps("x" * 2000), delay=2))
    done = subprocess.run([sys.executable, "-c", GREENLETS], cwd=tmp_path, capture_output=True, text=True, timeout=120)
    assert (done.stdout, done.stderr) == ("2002\n", "")


def test_gunicorn_with_preload_and_djangos_orm(models, tmp_path):
    models.play(a=says(delay=0.2))
    (tmp_path / "site_app.py").write_text(APPLICATION.replace("CATALOG", repr(str(tmp_path / "catalog.yaml"))))
    command = [sys.executable, "-m", "gunicorn", "--preload", "--worker-class=gevent", "--bind=127.0.0.1:{port}"]
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def get(url):
        with contextlib.suppress(OSError), direct.open(url, timeout=60) as response:
            return response.read()

    with (
        Server([*command, "--chdir", tmp_path, "site_app"], url="http://127.0.0.1:{port}/") as server,
        ThreadPoolExecutor(8) as threads,
    ):
        assert list(threads.map(get, [server.url] * 8)) == [b"a"] * 8, server.log
