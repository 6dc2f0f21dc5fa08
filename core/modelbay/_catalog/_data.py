"""A catalog that the program gives as data, in the form that the YAML reader gives."""

import datetime
import json
import os
from collections.abc import Callable, Mapping
from typing import Any

from modelbay._values import CatalogError, Problem
from modelbay.secrets import Secret

from ._yaml import DATA, MAX_ALIASED_VALUES, MAX_DEPTH, Line, List, Map, key_name


class DataReader:
    """Copies the data. In place of a line, each value has its path, such as `<data>.models[2].target`."""

    def __init__(self, text: Callable[[str, int], str]) -> None:
        self._text = text
        self._values = 0

    def read(self, value: Any, path: str = DATA, depth: int = 0) -> Any:
        self._values += 1
        if depth > MAX_DEPTH or self._values > MAX_ALIASED_VALUES:
            cause = f"the catalog has over {MAX_DEPTH} levels or {MAX_ALIASED_VALUES:,} values"
            raise CatalogError([Problem(cause, "Flatten or shorten it. It must not contain itself.", DATA)])
        if isinstance(value, Mapping):
            if not all(isinstance(key, str) for key in value):
                raise CatalogError([Problem("a key is not text", "Make it a string.", path)])
            paths = {key: f"{path}.{key_name(key)}" for key in value}
            return self._filled(Map(value).at(Line.of(0, path)), paths, depth)
        if isinstance(value, list | tuple):
            places = {index: f"{path}[{index}]" for index in range(len(value))}
            return self._filled(List(value).at(Line.of(0, path)), places, depth)
        if isinstance(value, str | os.PathLike | datetime.date):
            return self._text(str.__str__(value) if isinstance(value, str) else str(value), Line.of(0, path))
        if isinstance(value, int | float | Secret | None):
            return value
        fix = "Use mappings, lists, text, numbers, booleans and None."
        raise CatalogError([Problem(f"a catalog cannot hold a {type(value).__name__}", fix, path)])

    def _filled(self, node: Any, paths: Mapping[Any, str], depth: int) -> Any:
        for key, path in paths.items():
            node[key] = self.read(node[key], path, depth + 1)
            node.lines[key] = Line.of(0, path)
            if isinstance(node[key], int | float):
                node.written[key] = json.dumps(node[key])
        return node
