import csv
import datetime
import io
import json
from pathlib import Path

import pytest
from playwright.sync_api import sync_playwright

from support.servers import program

QUIET_BROWSER = "--disable-gpu --disable-quic --disable-background-networking --disable-component-update --disable-sync"
FORMULAS = ["=1+1", "+1", "-1", "@SUM(A1)", "  =1", "\t=1", "\r=1", "a\n=1", "a;=1", 'a";"=1', "\uff1d1"]
MARKUP = ["<script>document.title='run'</script>", '"><img src=x onerror=alert(1)>', "</table>$body &lt;", "W" * 256]


def write_log(customers, hours_apart=24):
    """A call of one dollar for each customer, whose name is also the model's and the owner's."""
    with Path("usage.jsonl").open("w") as log:
        for number, customer in enumerate(customers):
            at = datetime.datetime(2030, 1, 1, tzinfo=datetime.UTC) + datetime.timedelta(hours=number * hours_apart)
            names = {"provider": "acme", "model": customer, "outcome": "ok"}
            attempt = {**names, "input_tokens": 10, "output_tokens": 2, "cost": 1.0}
            call = {"v": 2, "at": at.isoformat(), "name": "fast", "owner": customer, "tags": {"customer": customer}}
            print(json.dumps({**call, **names, "seconds": 1, "attempts": [attempt]}), file=log)


def test_csv_by_customer_from_logs_of_both_versions(run):
    write_log(["c-1", 'Smith, "Jo"', "c-1"])
    old = Path(__file__).parents[1] / "meter" / "usage-v1.jsonl"
    rows = csv.DictReader(io.StringIO(run("usage", "usage.jsonl", old, "--by", "tag:customer", "--csv").out))
    assert [(row["tag:customer"], row["calls"], row["cost"], row["searches"]) for row in rows] == [
        ("c-1", "2", "2.000000000", ""),
        ('Smith, "Jo"', "1", "1.000000000", ""),
        ("", "4", "0.003500000", ""),
    ]


@pytest.mark.parametrize("separator", [",", ";", "\t"])
def test_no_cell_is_a_formula_whatever_the_spreadsheets_separator(run, separator):
    write_log(FORMULAS)
    text = run("usage", "usage.jsonl", "--by", "name,tag:customer", "--csv").out
    rows = list(csv.reader(io.StringIO(text), delimiter=separator))
    assert len(rows) == 1 + len(FORMULAS)
    assert not [cell for row in rows for cell in row if cell.lstrip(' "').startswith(tuple("=+-@\uff1d"))]


def test_html_never_replaces_a_log(run):
    write_log(["a"])
    assert run("usage", "--html", "usage.jsonl", "usage.jsonl").status == 2
    assert run("usage", "usage.jsonl", "--html", "--csv").status == 2
    assert run("usage", "usage.jsonl", "--json").json["total"]["calls"] == 1


@pytest.mark.parametrize(
    ("hours", "unit", "bars"), [(5, "hour", 6), (72, "day", 4), (4800, "month", 7), (87_660, "year", 11)]
)
def test_the_chart_fits_the_period_and_shows_quiet_times(run, hours, unit, bars):
    write_log(["a", "b"], hours)
    page = run("usage", "usage.jsonl", "--html").out
    assert f"Spend by {unit}" in page and page.count("<div title=") == bars


def test_a_page_of_no_calls_and_one_of_very_many_customers(run):
    write_log([])
    assert "No calls." in run("usage", "usage.jsonl", "--html").out
    write_log(map(str, range(500)), 1)
    assert "300 more; --csv has them all" in run("usage", "usage.jsonl", "--html").out


def test_the_page_in_a_browser(run):
    write_log([*MARKUP, "\u202egnp.exe", "\u8868"])
    assert run("usage", "usage.jsonl", "--by", "tag:customer", "--html", "report.html") == (0, "", "")
    address, backgrounds, requests = Path("report.html").resolve().as_uri(), set(), []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program("chromium"), args=QUIET_BROWSER.split())
        for scheme, width in (("light", 1100), ("dark", 340)):
            page = browser.new_page(viewport={"width": width, "height": 700}, color_scheme=scheme, offline=True)
            page.on("request", lambda request: requests.append(request.url))
            page.goto(address)
            assert page.locator("h2").all_inner_texts() == ["Spend by day", "By model", "By owner", "By customer"]
            assert page.locator("dd").first.inner_text() == "$6.00"
            customers = page.locator("section").last.locator("tbody th").all_inner_texts()
            assert {text.strip() for text in customers} == {*MARKUP, "\\u202egnp.exe", "\u8868"}
            assert (page.title(), page.locator("script, img").count()) == ("Model usage", 0)
            assert page.evaluate("document.documentElement.scrollWidth") <= width
            backgrounds.add(page.evaluate("getComputedStyle(document.body).backgroundColor"))
        browser.close()
    assert (set(requests), len(backgrounds)) == ({address}, 2)
