"""What a catalog says about an entry, as flat keys and values that are safe to print."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from modelbay._catalog import Entry, List, Map
from modelbay._registry import Boot
from modelbay.secrets import Interpolated, Secret

#: In place of a validated value: `PUBLIC` is never a secret, and `UNKNOWN` was not validated and so may be one.
PUBLIC, UNKNOWN = object(), object()
_VARIABLE = re.compile(r"\$\{(\w+)")
_ONE_VARIABLE = re.compile(r"\$\{\w+\}")
_PATH_OR_URL = re.compile(r"(?:file|https?):(?!.*(?::-|@)).*")


@dataclass
class Fact:
    """`written` is for comparing, and may be a secret. Only `shown` may be printed."""

    shown: str
    written: str
    line: int | None = field(default=None, compare=False)


def offline_boot(path: Path | None, env: str | None = None) -> Boot:
    """Check a catalog without reading secrets. Any problem is raised, so a pasted key never gets to be printed."""
    boot = Boot(path, env=env, offline=True)
    boot.raise_problems()
    boot.lifetime.retire()
    return boot


def entry_facts(boot: Boot, entry: Entry) -> dict[str, Fact]:
    """Its keys as they are written, so that no variable's value shows, and its options with the provider's defaults."""
    facts = dict(flattened("", entry.node.without("name", "opts", "tenants", "wrap"), PUBLIC))
    options = boot.routes[entry.name][1] if entry.name in boot.routes else boot.options.get(entry.name, UNKNOWN)
    facts.update(flattened("opts", boot.catalog.options_of(entry), options))
    if entry.wrap:
        facts.update(flattened("wrap", [wrap.name for wrap in entry.wrappers], PUBLIC, entry.line_of("wrap")))
        for wrap, (_, options) in zip(entry.wrappers, boot.wrappers.get(entry.name, ()), strict=False):
            facts.update(flattened(f"wrap.{wrap.name}", wrap.opts, options))
    return facts


def flattened(key: str, value: object, validated: Any, line: int | None = None) -> Iterator[tuple[str, Fact]]:
    """The facts in `value`, under dotted keys such as `opts.headers.x-team`.

    Args:
        validated: What boot made of `value`, which tells where its secrets are. Or `PUBLIC`, or `UNKNOWN`.
    """
    # Numbers keep their spelling, since as text 1.10 is not 1.1.
    lines, written = (value.lines, value.written) if isinstance(value, Map | List) else ({}, {})
    if isinstance(value, list) and not any(isinstance(item, dict | list) for item in value):
        facts = [_fact(written.get(index, item), _part_of(validated, index)) for index, item in enumerate(value)]
        yield key, Fact(f"[{', '.join(f.shown for f in facts)}]", repr([f.written for f in facts]), line)
    elif isinstance(value, dict | list):
        for name, item in value.items() if isinstance(value, dict) else enumerate(value):
            path = f"{key}.{name}" if key else str(name)
            yield from flattened(path, written.get(name, item), _part_of(validated, name), lines.get(name))
    elif value is not None:
        yield key, replace(_fact(value, validated), line=line)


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
