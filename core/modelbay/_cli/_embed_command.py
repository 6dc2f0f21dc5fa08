"""The command `embed`. It imports its work when it runs."""

from pathlib import Path
from typing import Any

from ._arguments import CATALOG, NAME, TAGS, commands, seconds
from ._parser import flag, option


@commands.add(
    NAME,
    option("files", nargs="*", metavar="FILE", help="UTF-8, with one text a line; none or - is standard input"),
    option("--output", "-o", type=Path, metavar="FILE", help="a .jsonl or .npy file; without it, print JSON lines"),
    option("--purpose", choices=["document", "query"], help="what the texts are, for models that tell them apart"),
    option("--dimensions", type=int, metavar="N", help="shorten the vectors, if the model can"),
    option("--space", metavar="NAME", help="embed only in this vector space"),
    flag("--truncate", help="cut a line that is too long for the model, instead of failing"),
    flag("--skip-blank", help="allow blank lines between the texts of a .npy file, whose rows then skip them"),
    option("--timeout", type=seconds, metavar="SECONDS", help="for each call, of up to 2,048 lines"),
    TAGS,
    *CATALOG,
)
def embed(
    name: str,
    files: list[str],
    output: Path | None,
    skip_blank: bool,
    tags: list[tuple[str, str]] | None,
    catalog: Path | None,
    env: str | None,
    **settings: Any,
) -> None:
    """Turn lines of text into vectors."""
    from modelbay._registry import load

    from ._embed import embed_lines
    from ._embed_input import Lines
    from ._embed_output import check_output, writer_for
    from ._output import note

    lines = Lines(files, allow_gaps=skip_blank or output is None or output.suffix.lower() != ".npy")
    if output:
        check_output(output, files)
    with load(catalog, env=env) as registry:
        llm = registry.get(name)
        with writer_for(output) as writer:
            summary = embed_lines(llm, lines, writer, {**settings, "tags": dict(tags or ())})
    note(summary)
