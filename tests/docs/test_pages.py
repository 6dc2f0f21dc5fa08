import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from modelbay._registry import Boot
from support import pages

ROOT = Path(__file__).parents[2]
PAGES = sorted(
    page
    for pattern in ("*.md", "docs/*.md", "plugins/*/README.md", "examples/*/README.md")
    for page in ROOT.glob(pattern)
)
RUNNABLE = [page for page in PAGES if any(block.language == "python" for block in pages.blocks(page))]
CATALOGS = [
    pytest.param(block.code, id=f"{page.relative_to(ROOT)}:{block.line}")
    for page in PAGES
    for block in pages.blocks(page)
    # A catalog with a title may name a plugin of its own page, and is loaded by that page's code.
    if block.language == "yaml" and re.search(r"^(models:|- \{?name:)", block.code, re.MULTILINE)
    if not (block.title and page in RUNNABLE)
]


def name(page):
    return str(page.relative_to(ROOT))


@pytest.mark.parametrize("page", RUNNABLE, ids=name)
def test_the_examples_run(page, tmp_path):
    environment = {**os.environ, "PYTHONPATH": str(ROOT / "tests")}
    command = [sys.executable, "-m", "support.pages", page]
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize("catalog", CATALOGS)
def test_the_catalogs_pass_the_offline_check(catalog, tmp_path):
    (tmp_path / "catalog.yaml").write_text(catalog, encoding="utf-8")
    assert Boot(tmp_path / "catalog.yaml", offline=True).problems == []


def prose(page):
    return re.sub(r"```.*?```", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)


def anchors(page):
    headings = re.findall(r"^#+ (.+)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=name)
def test_the_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)", re.sub(r"`[^`\n]*`", "", prose(page))):
        target = page.parent / path if path else page
        assert target.exists()
        assert not anchor or anchor in anchors(target), target


def test_the_readme_links_every_page_and_plugin():
    linked = {ROOT / path for path in re.findall(r"\]\(([^)#]+)", prose(ROOT / "README.md"))}
    assert set(PAGES) - linked == {ROOT / "README.md"}
