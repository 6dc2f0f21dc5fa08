"""Checks a request body against the `anthropic` package's types, with unknown keys refused at every depth.

pydantic would check the SDK's `Iterable` fields only when they are read, so the types are walked here.
"""

import collections.abc
import types
import typing
from functools import cache

from anthropic._types import SequenceNotStr
from anthropic.types.message_create_params import MessageCreateParams
from typing_extensions import get_type_hints, is_typeddict

_LISTS = (list, collections.abc.Iterable, collections.abc.Sequence, SequenceNotStr)


def faults_in(value, kind=MessageCreateParams, path="body"):
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if origin in (typing.Required, typing.NotRequired, typing.Annotated):
        return faults_in(value, arguments[0], path)
    if origin in (typing.Union, types.UnionType):
        found = [faults_in(value, member, path) for member in arguments]
        return [] if [] in found else max(found, key=lambda faults: faults[0].count("."))
    if origin is typing.Literal:
        fits = value in arguments
    elif origin in _LISTS and isinstance(value, list):
        return [fault for item in value for fault in faults_in(item, arguments[0], f"{path}[]")]
    elif is_typeddict(kind) and isinstance(value, dict):
        return _object_faults(value, _fields(kind), path)
    else:
        fits = kind is object or type(value) is (origin or kind)
    return [] if fits else [f"{path} is wrong"]


@cache
def _fields(kind):
    return get_type_hints(kind, include_extras=True)


def _object_faults(value, fields, path):
    needed = [name for name, kind in fields.items() if typing.get_origin(kind) is typing.Required]
    faults = [f"{path}.{name} is missing" for name in needed if name not in value]
    for name, held in value.items():
        faults += faults_in(held, fields[name], f"{path}.{name}") if name in fields else [f"{path}.{name} is unknown"]
    return faults
