import json
import socket

import pytest

import modelbay as mb
from modelbay._registry import Boot

LIMITS = {"requests_per_minute": 2}


@pytest.fixture
def closed_port():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        yield unused.getsockname()[1]


@pytest.mark.parametrize(
    ("url", "opts", "complaint"),
    [
        ("redis://:canary-123@127.0.0.1", {}, "a URL with a password is a secret"),
        ("redis://127.0.0.1?password=canary-123", {}, "a URL with a password is a secret"),
        ("http://127.0.0.1", {}, "no Redis URL"),
        ("redis://127.0.0.1?nonsense=1", {}, "no Redis URL"),
        ("redis://", {}, "names no host"),
        ("env:BROKEN_URL", {}, "no Redis URL"),
        ("env:ABSENT_URL", {}, "ABSENT_URL"),
        ("redis://127.0.0.1", {"prefx": "x"}, "prefix"),
        ("redis://127.0.0.1", {"timeout": 0}, "timeout"),
    ],
)
def test_a_mistake_fails_the_boot_and_shows_no_password(boot, catalog, monkeypatch, url, opts, complaint):
    monkeypatch.setenv("BROKEN_URL", "redis://user:canary-123")
    with pytest.raises(mb.CatalogError, match=complaint) as caught:
        boot(catalog(url, LIMITS, **opts))
    assert "canary" not in str(caught.value)


@pytest.mark.parametrize(
    "url",
    [
        "env:URL",
        "${URL}",
        "file:url",
        "redis://127.0.0.1:${PORT}",
        "redis://:${PASSWORD}@127.0.0.1:${PORT}",
        "${UNSET:-redis://127.0.0.1:PORT}",
    ],
)
def test_without_its_store_a_process_boots_and_holds_the_limits_alone(
    boot, catalog, monkeypatch, tmp_path, notices, closed_port, url
):
    address = f"127.0.0.1:{closed_port}"
    (tmp_path / "url").write_text(f"redis://:canary-123@{address}\n")
    for name, value in {"URL": f"redis://:canary-123@{address}", "PORT": closed_port, "PASSWORD": "canary-123"}.items():
        monkeypatch.setenv(name, str(value))
    llm = boot(catalog(url.replace(":PORT", f":{closed_port}"), LIMITS)).get("a")
    assert [llm.generate("Hello").text for _ in range(2)] == ["a", "a"]
    with pytest.raises(mb.RateLimitError):
        llm.generate("Hello", timeout=30)
    (notice,) = notices()
    assert f"{address} is unavailable" in notice
    assert "canary" not in notice


@pytest.mark.parametrize("url", ["env:ABSENT_URL", "${ABSENT_URL}", "redis://${ABSENT_HOST}:6379"])
def test_an_offline_check_needs_no_url(catalog, tmp_path, url):
    (tmp_path / "catalog.yaml").write_text(json.dumps(catalog(url, LIMITS)))
    assert Boot(tmp_path / "catalog.yaml", offline=True).problems == []
