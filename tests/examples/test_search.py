"""The search example on the real models, run as its users run it."""

import re
import subprocess
import sys

import pytest

from support.servers import INSTALLED, ROOT

pytestmark = [
    pytest.mark.server,
    pytest.mark.skipif(
        not (INSTALLED / "minilm").exists(), reason="the models are not installed; run `nox -s servers`"
    ),
]


def run(*arguments):
    command = [sys.executable, ROOT / "examples" / "search" / "answer.py", *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def test_an_answer_comes_with_the_right_page_among_its_sources():
    result = run("How do I see what my calls cost?")
    assert (result.returncode, result.stderr) == (0, "")
    answer, _, sources = result.stdout.rpartition("\nSources:\n")
    places = re.findall(r"^  (\S+):(\d+)", sources, re.MULTILINE)
    assert answer.strip() and len(places) == 3 and "metering.md" in dict(places)
    for page, line in places:
        assert (ROOT / "docs" / page).read_text().split("\n")[int(line) - 1].strip()


def test_a_question_that_no_page_is_near_gets_no_answer(tmp_path):
    (tmp_path / "page.md").write_text("# Retries\n\nA failed request is sent again.\n")
    result = run("Who painted the Mona Lisa?", "--pages", tmp_path)
    assert (result.returncode, result.stdout, result.stderr) == (1, "", "No page says anything about that.\n")
