"""From YAML to a checked `ModelCatalog`, with the line of everything in it."""

from ._catalog import ModelCatalog, Source, catalog_path, chosen_source
from ._checker import Checker, catalog_error
from ._entries import KINDS, Entry, Permit, ProviderPermit
from ._merging import retyped
from ._names import BadNameError, NameTable, target_of
from ._variables import waits_on_a_variable
from ._yaml import List, Map, plain, read_yaml

__all__ = [
    "KINDS",
    "BadNameError",
    "Checker",
    "Entry",
    "List",
    "Map",
    "ModelCatalog",
    "NameTable",
    "Permit",
    "ProviderPermit",
    "Source",
    "catalog_error",
    "catalog_path",
    "chosen_source",
    "plain",
    "read_yaml",
    "retyped",
    "target_of",
    "waits_on_a_variable",
]
