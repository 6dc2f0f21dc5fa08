"""The table of commands, and the arguments that several of them take."""

from argparse import ArgumentTypeError
from datetime import UTC, datetime
from pathlib import Path

from ._parser import Commands, flag, option

commands = Commands("A reviewed catalog between an application and its LLM providers.")

CATALOG = (
    option(
        "--catalog", type=Path, metavar="FILE", help="without it: --env, MODELBAY_CATALOG, MODELBAY_ENV, catalog.yaml"
    ),
    option("--env", metavar="NAME", help="use catalog-NAME.yaml"),
)
JSON = flag("--json", dest="as_json", help="print JSON")
NAME = option("name", metavar="NAME", help="a name from the catalog")


def existing_file(text: str) -> Path:
    if not Path(text).is_file():
        raise ArgumentTypeError(f"{text!r} is no file")
    return Path(text)


def seconds(text: str) -> float:
    if not text.replace(".", "", 1).isdecimal():
        raise ArgumentTypeError(f"{text!r} is no number of seconds, such as 30 or 0.5")
    return float(text)


def moment(text: str) -> datetime:
    try:
        parsed = datetime.fromisoformat(text)
    except ValueError:
        raise ArgumentTypeError(f"{text!r} is no date such as 2030-01-31 or 2030-01-31T09:00") from None
    return parsed if parsed.tzinfo else parsed.replace(tzinfo=UTC)


def tag(text: str) -> tuple[str, str]:
    name, _, value = text.partition("=")
    if not (name and value):
        raise ArgumentTypeError(f"{text!r} is no tag such as customer=c-17")
    return name, value


def html_file(text: str) -> str:
    # Without this check, `usage --html a.jsonl b.jsonl` would write the page over the first log.
    if text != "-" and not text.endswith((".html", ".htm")):
        raise ArgumentTypeError(f"{text!r} does not end in .html; name the logs before --html")
    return text


TAGS = option("--tag", type=tag, action="append", dest="tags", metavar="NAME=VALUE", help="label the call; repeatable")
