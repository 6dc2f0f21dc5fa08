"""The drift lab: each row of its table, its two plugins, and its page in Chromium and Firefox."""

import json
import re
import subprocess
import sys

import pytest
from selenium.webdriver import Keys

from modelbay.testing import Canned
from support.browsers import BROWSERS, Page, launch
from support.environments import install_beside, run
from support.servers import ROOT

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


@pytest.fixture(scope="module", params=[pytest.param(name, marks=pytest.mark.server) for name in BROWSERS])
def browser(request):
    with launch(request.param) as browser:
        yield browser


@pytest.fixture
def page(browser, html):
    page = Page(browser, html)
    yield page
    assert page.problems() == []


def seconds(page):
    """The replay's time, on which the scrubber and the clock must agree."""
    scrubber = float(page.find("#time").get_property("value"))
    assert float(page.text("#clock").split()[0]) == pytest.approx(scrubber, abs=0.11)
    return scrubber


def scrub(page, to):
    page.find("#time").send_keys(Keys.HOME, Keys.PAGE_UP * (to // 6))  # A page is a tenth of the minute.
    assert seconds(page) == to


def test_the_replay_plays_steps_scrubs_and_restarts(page):
    assert len(page.texts("#calls td.silent")) == 8
    page.press("Restart")
    assert (seconds(page), page.texts("#trace li, #calls td.ok")) == (0, [])
    page.press("Next event")
    page.press("Next event")
    assert (seconds(page), len(page.texts("#trace li"))) == (3, 2)
    assert '"output_text": "It ships today."' in page.text("#wire")

    page.press("Play")
    page.advance(2)
    assert seconds(page) == 5
    page.find("#speed [value='10']").click()
    page.advance(1)
    page.press("Pause")
    page.advance(1)
    assert seconds(page) == 15

    scrub(page, 36)
    assert page.texts("#calls td.silent") == ["blank answer", "0 of 500 tokens"]
    assert '"stop_reason"' in page.text("#wire")
    page.press("Play")
    page.advance(3)
    assert (seconds(page), page.text("#play")) == (60, "Play")
    assert "silent drift" in page.text("#trace li:last-child")


def test_each_control_rewinds_without_playing_and_changes_the_result(page):
    for choice, verdict in [
        ("Fail the call", "loud failure"),
        ("Pin v1", "correct"),
        ("v1 retired", "loud failure"),
        ("v1 and v2", "correct"),
        ("Raw JSON to callers", "silent drift in 3 places"),
        ("v1 throughout", "leaky abstraction"),
    ]:
        page.press("Play")
        page.advance(0.5)
        assert seconds(page) > 0
        page.press(choice)
        page.advance(0.5)
        assert (seconds(page), page.text("#play"), page.text("#verdict")) == (0, "Play", verdict)


def test_a_phone_shows_every_row_of_the_table_without_scrolling_sideways(page):
    page.resize(360, 740)
    for title, (correct, errors, silent, _) in ROWS.items():
        page.press(title)
        page.find("#time").send_keys(Keys.END)
        assert page.texts("#correct, #silent, #errors") == [correct, silent, errors]
        assert len(page.texts("#calls td.silent")) == int(silent)
        assert len(page.texts("#calls td.loud")) == int(errors)
        assert page.evaluate("document.documentElement.scrollWidth - document.documentElement.clientWidth") == 0


def test_a_phones_controls_are_large_enough_for_a_thumb(page):
    page.resize(360, 740)
    boxes = page.each("button, select, input", "element.getBoundingClientRect()")
    assert min(min(box["width"], box["height"]) for box in boxes) >= 44


@pytest.mark.parametrize("size", [(1160, 600), (360, 500)])
def test_a_run_to_try_takes_the_focus_to_play_and_shows_it(page, size):
    page.resize(*size)
    page.find("#story tbody tr:last-child button").send_keys(Keys.ENTER)
    [box] = page.each("#play:focus-visible", "element.getBoundingClientRect()")
    assert 0 < box["top"] < box["bottom"] < size[1]
    assert (seconds(page), page.text("#play")) == (0, "Play")


def test_the_trace_has_a_focus_ring(page):
    before = page.find("#events").screenshot_as_png
    page.find("#time").send_keys(Keys.TAB)
    assert page.each("#trace:focus-visible", "getComputedStyle(element).maskImage") == ["none"]  # A mask hides a ring.
    assert page.find("#events").screenshot_as_png != before


def test_the_trace_follows_new_events_only_from_its_end(page):
    def left_below():
        return page.each("#trace", "element.scrollHeight - element.clientHeight - element.scrollTop")[0]

    scrub(page, 30)
    page.press("Play")
    assert left_below() <= 1
    page.each("#trace", "element.scrollTop = 20, getSelection().selectAllChildren(element.children[2])")
    page.advance(10)
    assert page.each("#trace", "element.scrollTop") == [20]
    assert "maps v1" in page.evaluate("getSelection().toString()")
    page.each("#trace", "element.scrollTop = element.scrollHeight")
    page.advance(10)
    assert left_below() <= 1


def test_after_back_the_controls_agree_with_what_is_shown(page, tmp_path):
    page.press("Fail the call")
    scrub(page, 12)
    (tmp_path / "next.html").write_text("<p>Another page")
    page.browser.get((tmp_path / "next.html").as_uri())
    page.browser.back()
    # A browser either keeps the page as it was, or loads it again.
    shown = (seconds(page), page.find("[value=fail]").is_selected(), page.text("#verdict"))
    assert shown in [(12, True, "loud failure"), (60, False, "silent drift")]


@pytest.mark.server
@pytest.mark.parametrize("name", BROWSERS)
def test_forced_colors_show_what_is_chosen(name, html):
    with launch(name, forced_colors=True) as browser:
        page = Page(browser, html)
        assert page.evaluate("matchMedia('(forced-colors: active)').matches")
        for chosen, others in [
            ("input:checked + span", "input:not(:checked) + span"),
            ("#story [aria-current=true]", "#story [aria-current=false]"),
        ]:
            color = "getComputedStyle(element).backgroundColor"
            [fill] = set(page.each(chosen, color))
            assert fill not in page.each(f"{others}, .card", color)
