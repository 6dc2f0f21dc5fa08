"""From YAML to a checked `ModelCatalog`, with the line of everything in it."""

from ._catalog import ModelCatalog, catalog_error, catalog_path
from ._checker import Checker
from ._entries import Entry, Permit
from ._names import BadNameError, NameTable, target_of
from ._yaml import List, Map, read_yaml

__all__ = [
    "BadNameError",
    "Checker",
    "Entry",
    "List",
    "Map",
    "ModelCatalog",
    "NameTable",
    "Permit",
    "catalog_error",
    "catalog_path",
    "read_yaml",
    "target_of",
]
