"""Makes eight calls to a made-up vendor that changes its replies, and prints what each kind of adapter does."""

import argparse
import logging
from pathlib import Path

from .lab import ALL_CONTROLS, run
from .page import page
from .results import STORY, table


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m examples.drift_lab", description=__doc__)
    parser.add_argument("--html", type=Path, metavar="FILE", help="also write a page that replays every run")
    path = parser.parse_args().html
    logging.getLogger("modelbay").setLevel(logging.ERROR)  # the table tells of every failure
    runs = {controls: run(controls) for controls in (ALL_CONTROLS if path else STORY.values())}
    print(table(runs))
    if path:
        try:
            path.write_text(page(runs), encoding="utf-8")
        except OSError as error:
            parser.exit(1, f"cannot write {path}: {error.strerror}\n")


if __name__ == "__main__":
    main()
