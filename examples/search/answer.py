"""Answers a question from modelbay's manual, and says which passages it was given."""

import argparse
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

import modelbay

HERE = Path(__file__).resolve().parent
PASSAGE_CHARACTERS = 600
SOURCES = 3
#: With MiniLM, a passage that is less similar than this has nothing to do with the question.
MIN_SIMILARITY = 0.25


class Passage(NamedTuple):
    page: str
    line: int
    heading: str
    text: str


def passages_of(page: Path) -> Iterator[Passage]:
    """Whole lines of a Markdown page, cut at each heading and wherever a passage has grown long enough."""
    heading, text, start, in_code = page.stem, "", 1, False
    for number, line in enumerate(page.read_text(encoding="utf-8").split("\n"), 1):
        if line.lstrip().startswith("```"):
            in_code = not in_code
        is_heading = not in_code and re.match(r"#+ ", line)
        if text and (is_heading or len(text) + len(line) > PASSAGE_CHARACTERS):
            yield Passage(page.name, start, heading, text)
            text = ""
        if is_heading:
            heading = line.lstrip("# ")
        elif line.strip():
            start = start if text else number
            text += line + "\n"
    if text:
        yield Passage(page.name, start, heading, text)


def search(embedder: modelbay.BaseLlm, passages: list[Passage], question: str) -> list[tuple[float, Passage]]:
    """The passages that are most like the question, best first, each with its similarity."""
    texts = [f"{passage.heading}\n{passage.text}" for passage in passages]
    # A single line may be longer than the model takes, and its start is enough to find it by.
    index = embedder.embed(texts, purpose="document", truncate=True)
    query = embedder.embed(question, purpose="query", space=index.space)
    similarities = np.asarray(index) @ np.asarray(query)[0]
    best = np.argsort(-similarities)[:SOURCES]
    return [(float(similarities[row]), passages[row]) for row in best if similarities[row] >= MIN_SIMILARITY]


def answer(writer: modelbay.BaseLlm, sources: list[Passage], question: str) -> str:
    # The best comes last, since a small model attends most to what is next to the question.
    context = "\n".join(source.text for source in reversed(sources))
    response = writer.generate(f"{context}\nAnswer briefly, from the text above alone: {question}")
    text = "".join(character for character in response.text if character.isprintable() or character == "\n")
    if response.finish_reason is modelbay.FinishReason.STOP:
        return text
    return f"{text} [unfinished: {response.finish_reason}]"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("question")
    parser.add_argument("--pages", type=Path, default=HERE.parents[1] / "docs", help="a folder of Markdown pages")
    parser.add_argument("--catalog", type=Path, default=HERE / "catalog.yaml")
    arguments = parser.parse_args()
    passages = [passage for page in sorted(arguments.pages.glob("*.md")) for passage in passages_of(page)]
    if not passages:
        parser.error(f"{arguments.pages} has no Markdown pages")

    with modelbay.load(arguments.catalog) as registry:
        found = search(registry.get("vectors"), passages, arguments.question)
        if not found:
            sys.exit("No page says anything about that.")
        print(answer(registry.get("writer"), [passage for _, passage in found], arguments.question))
    print("\nSources:")
    for similarity, passage in found:
        print(f"  {passage.page}:{passage.line}  {passage.heading}  ({similarity:.2f})")


if __name__ == "__main__":
    try:
        main()
    except modelbay.ModelbayError as error:
        sys.exit(str(error))
