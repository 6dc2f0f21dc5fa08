"""The drift lab: each row of its table, its two plugins, and its page in a real browser."""

import json
import re
import subprocess
import sys

import pytest
from playwright.sync_api import expect, sync_playwright

from modelbay.testing import Canned
from support.environments import install_beside, run
from support.servers import ROOT, program

LAB = [sys.executable, "-W", "error", "-m", "examples.drift_lab"]
EIGHT = "3 blank answers, 4 unmetered calls (2,070 tokens), 1 missed safety stop"
SIXTEEN = "7 blank answers, 8 unmetered calls (3,911 tokens), 1 missed safety stop"
LOUD = "loud failure: calls {} to 8 raise DriftError; nothing is silent"
LEAKY = "leaky abstraction: every call works, but each caller parses the vendor's JSON"
ROWS = {
    "v2 from call 5, v1 mapping, left empty": ["4 of 8", "0", "8", f"silent drift: {EIGHT}"],
    "the same, failing (modelbay)": ["4 of 8", "4", "0", LOUD.format(5)],
    "the same, with the v2 plugin": ["8 of 8", "0", "0", "correct"],
    "v1 pinned": ["8 of 8", "0", "0", "correct"],
    "v1 pinned but retired, left empty": ["0 of 8", "0", "16", f"silent drift: {SIXTEEN}"],
    "v1 pinned but retired, failing (modelbay)": ["0 of 8", "8", "0", LOUD.format(1)],
    "raw JSON, v1 throughout": ["8 of 8", "0", "0", LEAKY],
    "raw JSON, v2 from call 5": ["4 of 8", "0", "8", f"silent drift in 3 places: {EIGHT}"],
    "raw JSON, v2 from call 5, failing": ["4 of 8", "0", "8", f"silent drift in 3 places: {EIGHT}"],
}
QUIET_BROWSER = "--disable-gpu --disable-quic --disable-background-networking --disable-component-update --disable-sync"


@pytest.fixture(scope="module")
def printed():
    return run(*LAB, cwd=ROOT)


@pytest.fixture(scope="module")
def html(tmp_path_factory):
    path = tmp_path_factory.mktemp("lab") / "lab.html"
    run(*LAB, "--html", path, cwd=ROOT)
    return path


@pytest.mark.parametrize("title", ROWS)
def test_each_row_of_the_table(printed, title):
    rows = {cells[0]: cells[1:] for cells in (re.split(r" {2,}", line) for line in printed.splitlines())}
    assert rows[title] == ROWS[title]


def test_the_docs_show_what_it_prints(printed):
    assert printed in (ROOT / "docs/drift-lab.md").read_text(encoding="utf-8")


def test_modelbay_is_never_silent_and_both_mappings_are_always_right(html):
    runs = json.loads(re.search(r'type="application/json">(.*?)</script>', html.read_text(encoding="utf-8"))[1])["runs"]
    assert len(runs) == 36
    for key, found in runs.items():
        vendor, mapping, unmapped, _ = key.split()
        if mapping != "raw" and unmapped == "fail":
            assert found["metrics"]["silent"] == 0, key
        if mapping == "both" or vendor == "v1":
            assert found["metrics"]["correct"] == 8, key


def test_a_page_that_cannot_be_written_is_one_line(tmp_path):
    result = subprocess.run([*LAB, "--html", tmp_path], cwd=ROOT, capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (1, f"cannot write {tmp_path}: Is a directory\n")


def test_the_v2_wheel_helps_only_once_it_is_installed_and_permitted(tmp_path, vendor, monkeypatch):
    def ask(*plugins):
        entry = {"name": "m", "provider": "driftco", "target": "m", "opts": {"base_url": vendor.url}}
        catalog = {"providers": ["driftco"], "plugins": plugins, "models": [entry]}
        (tmp_path / "catalog.yaml").write_text(json.dumps(catalog))
        code = "import modelbay; print(modelbay.load().get('m').generate('Hi').text)"
        result = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True)
        return result.stdout + result.stderr

    usage = {"prompt_tokens": 1, "completion_tokens": 1}
    vendor.play(Canned.json({"content": [{"text": "Hello"}], "stop_reason": "end_turn", "usage": usage}))
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "site"))
    install_beside(ROOT / "examples/drift_lab/plugins/driftco", tmp_path / "site")
    assert "no plugin named 'driftco-v2' is installed" in ask("driftco-v2")
    install_beside(ROOT / "examples/drift_lab/plugins/driftco_v2", tmp_path / "site")
    assert "DriftError" in ask()
    assert ask("driftco-v2") == "Hello\n"


@pytest.fixture
def page(html):
    """The page, on a clock that only the test moves. It may load nothing else, and raise no error."""
    chromium = program("chromium")
    problems = []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=QUIET_BROWSER.split())
        page = browser.new_page(viewport={"width": 1160, "height": 800}, offline=True)
        page.on("pageerror", lambda error: problems.append(error))
        page.on("request", lambda request: request.url == html.as_uri() or problems.append(request.url))
        page.clock.install(time=0)
        page.goto(html.as_uri())
        page.clock.pause_at(3600)
        yield page
        browser.close()
    assert problems == []


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def seconds(page):
    return float(page.locator("#time").input_value())


@pytest.mark.server
def test_the_replay_plays_steps_scrubs_and_restarts(page):
    trace = page.locator("#trace li")
    expect(page.locator("#calls td.silent")).to_have_count(8)
    press(page, "Restart")
    assert (seconds(page), trace.count(), page.locator("#calls td.ok").count()) == (0, 0, 0)
    press(page, "Next event")
    press(page, "Next event")
    assert (seconds(page), trace.count()) == (3, 2)
    expect(page.locator("#wire")).to_contain_text('"output_text": "It ships today."')

    press(page, "Play")
    page.clock.run_for(2000)
    assert seconds(page) == pytest.approx(5, abs=0.2)
    page.get_by_label("Speed").select_option("10")
    page.clock.run_for(1000)
    press(page, "Pause")
    page.clock.run_for(1000)
    assert seconds(page) == pytest.approx(15, abs=0.4)

    page.get_by_label("Time in seconds").fill("35")
    expect(page.locator("#calls td.silent")).to_have_text(["blank answer", "0 of 500 tokens"])
    expect(page.locator("#wire")).to_contain_text('"stop_reason"')
    press(page, "Play")
    page.clock.run_for(3000)
    assert (seconds(page), page.locator("#play").inner_text()) == (60, "Play")
    expect(trace.last).to_contain_text("silent drift")


@pytest.mark.server
def test_each_control_rewinds_without_playing_and_changes_the_result(page):
    for choice, verdict in [
        ("Fail the call", "loud failure"),
        ("Pin v1", "correct"),
        ("v1 retired", "loud failure"),
        ("v1 and v2", "correct"),
        ("Raw JSON to callers", "silent drift in 3 places"),
        ("v1 throughout", "leaky abstraction"),
    ]:
        press(page, "Play")
        page.clock.run_for(500)
        assert seconds(page) > 0
        page.get_by_label(choice, exact=True).check()
        page.clock.run_for(500)
        assert (seconds(page), page.locator("#play").inner_text()) == (0, "Play")
        expect(page.locator("#verdict")).to_have_text(verdict)


@pytest.mark.server
def test_a_phone_shows_every_row_of_the_table_without_scrolling_sideways(page):
    page.set_viewport_size({"width": 360, "height": 740})
    for title, (correct, errors, silent, _) in ROWS.items():
        press(page, title)
        page.get_by_label("Time in seconds").fill("60")
        assert [page.locator(f"#{name}").inner_text() for name in ("correct", "errors", "silent")] == [
            correct,
            errors,
            silent,
        ]
        assert page.locator("#calls td.silent").count() == int(silent)
        assert page.locator("#calls td.loud").count() == int(errors)
        assert page.evaluate("document.documentElement.scrollWidth") == 360
