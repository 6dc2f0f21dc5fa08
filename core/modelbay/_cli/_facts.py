"""What a catalog says about an entry, as flat keys and values that are safe to print."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from modelbay._catalog import Entry
from modelbay._registry import Boot
from modelbay.secrets import Interpolated, Secret

#: Stand in for a validated value: one that cannot be a secret, and one of which that is not known.
PUBLIC, UNKNOWN = object(), object()
_VARIABLE = re.compile(r"\$\{(\w+)")
_ONE_VARIABLE = re.compile(r"\$\{\w+\}")
_PATH_OR_URL = re.compile(r"(?:file|https?):(?!.*(?::-|@)).*")


class Fact(NamedTuple):
    """`written` is for comparing, and may be a secret. Only `shown` may be printed."""

    shown: str
    written: str


def offline_boot(path: Path | None, env: str | None = None) -> Boot:
    """A catalog without problems, and so without a pasted key among the options in use."""
    boot = Boot(path, env=env, offline=True)
    boot.raise_problems()
    return boot


def entry_facts(boot: Boot, entry: Entry) -> dict[str, Fact]:
    """Its keys as they are written, so that no variable's value shows, and its options with the provider's defaults."""
    keys = {key: value for key, value in entry.node.items() if key not in ("name", "opts", "tenants")}
    facts = dict(flattened("", keys, PUBLIC))
    if entry.provider in boot.catalog.providers:
        facts.update(flattened("opts", boot.catalog.options_of(entry), boot.options.get(entry.name, UNKNOWN)))
    return facts


def flattened(key: str, value: object, validated: Any) -> Iterator[tuple[str, Fact]]:
    if isinstance(value, dict):
        for name, item in value.items():
            yield from flattened(f"{key}.{name}" if key else name, item, _part_of(validated, name))
    elif isinstance(value, list) and not any(isinstance(item, dict | list) for item in value):
        facts = [_fact(item, _part_of(validated, index)) for index, item in enumerate(value)]
        yield key, Fact(f"[{', '.join(f.shown for f in facts)}]", repr([f.written for f in facts]))
    elif isinstance(value, list):
        yield from flattened(key, dict(enumerate(value)), validated)
    elif value is not None:
        yield key, _fact(value, validated)


def _part_of(validated: Any, key: str | int) -> Any:
    if validated is PUBLIC:
        return PUBLIC
    if isinstance(validated, list | tuple):
        validated = dict(enumerate(validated))
    return validated.get(key, UNKNOWN) if isinstance(validated, dict) else getattr(validated, str(key), UNKNOWN)


def _fact(value: object, validated: object) -> Fact:
    text = value.written if isinstance(value, Interpolated) else value if isinstance(value, str) else json.dumps(value)
    if "literal:" in text:
        return Fact("literal:***", text)
    if _ONE_VARIABLE.fullmatch(text):
        return Fact(text, text)
    if isinstance(value, Interpolated) and _may_hold_a_secret(text, validated):
        # A default, or the text round a variable, may be a key.
        return Fact(" ".join([*(f"${{{name}}}" for name in _VARIABLE.findall(text)), "***"]), text)
    return Fact("***" if hasattr(validated, "get_secret_value") else text, text)


def _may_hold_a_secret(text: str, validated: object) -> bool:
    if isinstance(validated, Secret):
        scheme = validated.reference.partition(":")[0]
        return not text.startswith(f"{scheme}:")
    return validated is UNKNOWN and not _PATH_OR_URL.fullmatch(text)
