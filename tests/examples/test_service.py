"""The support service under uvicorn, with two workers and the real embedded model."""

import json
import sys
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from support.servers import HOST, ROOT, Server, model_folder

pytestmark = pytest.mark.server

BUDGET = 0.0056


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    """Its every request has a connection of its own, which either worker may take."""
    app = ["--app-dir", ROOT / "examples" / "service", "app:app"]
    command = [sys.executable, "-m", "uvicorn", *app, "--workers", "2", "--host", HOST, "--port", "{port}"]
    # Loading the weights pauses a worker, which uvicorn would otherwise replace on a busy machine.
    command += ["--timeout-worker-healthcheck", "120"]
    environment = {
        "SERVICE_MODEL": str(model_folder()),
        "SERVICE_DATA": str(tmp_path_factory.mktemp("service")),
        "SERVICE_MAX_TOKENS": "48",
        "CUSTOMER_USD": str(BUDGET),
        "RAYON_NUM_THREADS": "1",
    }
    server = Server(command, url=f"http://{HOST}:{{port}}", health="/health", environment=environment, patience=120)
    with (
        server,
        httpx.Client(base_url=server.url, headers={"connection": "close"}, timeout=280, trust_env=False) as client,
    ):
        yield client


def ask(client, customer, conversation, **question):
    response = client.post(f"/conversations/{conversation}", json=question, headers={"x-customer": customer})
    return response.status_code, [json.loads(line) for line in response.text.splitlines()]


def test_both_workers_are_healthy(client):
    workers = set()
    with ThreadPoolExecutor(4) as pool:
        while len(workers) < 2:
            for page in pool.map(client.get, ["/health"] * 8):
                assert (page.json()["ready"], page.json()["circuits"]) == ({"support": True}, {"support": "closed"})
                workers.add(page.json()["worker"])


def test_a_conversation_is_streamed_uses_the_tool_and_is_saved_and_billed(client):
    _, first = ask(client, "c-17", "bike", text="Where is it?", order="A100")
    _, second = ask(client, "c-17", "bike", text="Thank you.")
    assert first[0] == {"tools": ["order_status"]} and len(first) > 3
    assert first[-1]["finish_reason"] in ("stop", "max_tokens")
    saved = client.get("/conversations/bike", headers={"x-customer": "c-17"}).json()
    assert [message["role"] for message in saved] == ["user", "assistant", "tool", "assistant", "user", "assistant"]
    assert "shipped" in saved[3]["text"] == "".join(event.get("text", "") for event in first)
    bill = client.get("/cost", headers={"x-customer": "c-17"}).json()
    assert (
        bill["calls"] >= 3 and bill["usd"] == pytest.approx(first[-1]["cost"] + second[-1]["cost"]) and bill["usd"] > 0
    )
    assert client.get("/conversations/bike", headers={"x-customer": "c-18"}).status_code == 404
    assert ask(client, "../c-17", "bike", text="Hi")[0] == 422


def test_the_workers_share_a_customers_budget(client):
    # Each reserves nearly all of it, and spends too much for another to fit.
    with ThreadPoolExecutor(6) as pool:
        results = list(pool.map(lambda n: ask(client, "c-99", f"n{n}", text="Hello " * 650), range(6)))
    assert sorted(status for status, _ in results) == [200] + [402] * 5
    assert 0 < client.get("/cost", headers={"x-customer": "c-99"}).json()["usd"] <= BUDGET
