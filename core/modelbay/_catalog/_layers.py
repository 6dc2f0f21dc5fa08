"""A catalog's own document, and those that it `extends`."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from modelbay._folders import InheritedText
from modelbay._values import CatalogError, Problem, suggestion
from modelbay.secrets import Interpolated

from ._checker import Checker, catalog_error
from ._variables import Variables, is_unset
from ._yaml import List, Map, read_yaml

CatalogData = Mapping[str, Any] | Sequence[Mapping[str, Any]]

MAX_LAYERS = 20
_SECTIONS = ("providers", "plugins", "models", "version", "extends")


class Layer(NamedTuple):
    """One document. `sections` is empty in the bare form, which permits the providers that it names."""

    sections: Map
    models: Any
    is_bare: bool


class _InheritedVariable(Interpolated, InheritedText):
    pass


def read_layers(path: Path, data: CatalogData | None, checker: Checker, variables: Variables) -> list[Layer]:
    """The catalog in `data` or else at `path`, after its bases.

    Raises:
        CatalogError: A file is missing or unreadable, or the bases form a loop.
    """
    if data is not None:
        from ._data import DataReader

        document = DataReader(variables.expand).read(data)
    elif os.path.exists(path):
        document = read_yaml(path, checker.problems, variables.expand)
    else:
        fix = _similar_file(path) or "Give its path, or write a first one with `modelbay init`."
        raise CatalogError([Problem("there is no such catalog", fix, str(path))])
    layers = [_layer(document, checker)]
    chain = [path]
    while "extends" in layers[-1].sections:
        chain.append(_base_path(layers[-1].sections, chain, checker, variables))
        layers.append(_layer(_read_base(chain[-1], path, checker, variables), checker))
    return layers[::-1]


def _layer(document: Any, checker: Checker) -> Layer:
    if not isinstance(document, Map) or "name" in document:
        return Layer(Map().at(1), document, is_bare=True)
    for key in document:
        # As in other tools, a key that starts with "x-" is a place to keep anchors.
        if key not in _SECTIONS and not key.startswith("x-"):
            checker.unknown_key(document.lines[key], key, _SECTIONS)
    if document.get("version", 1) != 1:
        checker.report(document.lines["version"], "this release reads catalogs of version 1", "Upgrade modelbay.")
    return Layer(document, document.get("models"), is_bare=False)


def _base_path(sections: Map, chain: list[Path], checker: Checker, variables: Variables) -> Path:
    written, line = sections["extends"], sections.lines["extends"]
    if is_unset(written):
        checker.problems += variables.unset_in(written, line)
    elif not (isinstance(written, str) and written and written.isprintable()):
        checker.report(line, "`extends` takes the path of one catalog", "Write one such as base.yaml.")
    else:
        base = chain[-1].parent / os.path.expanduser(written)
        if not os.path.isfile(base):
            fix = _similar_file(base) or "The path is relative to this file."
            checker.report(line, f"there is no catalog {base} to extend", fix)
        elif base.resolve() in map(Path.resolve, chain):
            checker.report(line, f"a loop: {' extends '.join(map(str, [*chain, base]))}", "Remove one link.")
        elif len(chain) == MAX_LAYERS:
            checker.report(line, f"over {MAX_LAYERS} catalogs extend one another", "Merge some.")
        else:
            return base
    raise catalog_error(checker.problems)


def _read_base(base: Path, top: Path, checker: Checker, variables: Variables) -> Any:
    """If the base is in another folder than `top`, its text remembers that folder, for the sake of relative paths."""
    folder = base.absolute().parent
    is_elsewhere = folder != top.absolute().parent

    def expand(text: str, line: int) -> str:
        text = variables.expand(text, line)
        if not is_elsewhere:
            return text
        inherited = InheritedText(text)
        if isinstance(text, Interpolated):
            inherited = _InheritedVariable(text)
            inherited.written, inherited.unset = text.written, text.unset
        inherited.folder = folder
        return inherited

    document = read_yaml(base, checker.problems, expand, is_base=True)
    if not isinstance(document, Map | List):
        raise catalog_error([*checker.problems, Problem("the file holds no catalog", "Write one.", str(base), 1)])
    return document


def _similar_file(path: Path) -> str:
    others = [other.name for other in path.parent.glob("*.y*ml")] if os.path.isdir(path.parent) else []
    return suggestion(path.name, others)
