"""People copy the models that docs and examples name, so none of them may have a retirement date."""

import fnmatch
import re
import tomllib
from pathlib import Path

ROOT = Path(__file__).parents[2]
FILES = ["*.md", "docs/*.md", "plugins/*/README.md", "catalog.yaml", "benchmarks/*.py"]
FILES += [f"examples/**/*.{suffix}" for suffix in ("md", "py", "yaml")]


def plain(name):
    """The tables write Claude's versions with a dot, and the vendors with a dash."""
    return name.lower().replace(".", "-")


RETIRING = re.compile(
    "|".join(
        fnmatch.translate(plain(pattern))
        for table in ROOT.glob("plugins/*/src/*/*.toml")
        for row in tomllib.loads(table.read_text(encoding="utf-8"))["rows"]
        if "retires" in row
        for pattern in row["models"]
    )
)


def retiring_in(text):
    found = []
    for word in re.findall(r"\w[\w.:-]*\w", text):
        # Leave out a provider or a region before the name, and Claude's date and version after it.
        name = re.sub(r"^([a-z]+:|(us|eu|apac|global)\.)|-\d{8}(-v[\d:]+)?$", "", word)
        if RETIRING.match(plain(name)):
            found.append(word)
    return found


def test_such_a_name_is_found_in_each_of_its_forms():
    names = ["gpt-4.1-mini", "vertex:gemini-2.5-flash", "eu.anthropic.claude-sonnet-4-5-20250929-v1:0"]
    assert retiring_in(f"Use openai/{names[0]}, `{names[1]}`, qwen3-8b or {names[2]}.") == names


def test_no_doc_or_example_names_a_model_that_retires():
    files = [file for pattern in FILES for file in ROOT.glob(pattern)]
    found = [(str(file), name) for file in files for name in retiring_in(file.read_text(encoding="utf-8"))]
    assert found == []
