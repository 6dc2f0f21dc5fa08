"""Reads any Python callable as a tool: its name, its description and the parameters that a model may fill."""

from __future__ import annotations

import inspect
import re
import sys
from collections.abc import Callable
from functools import partial
from inspect import Parameter
from types import MethodType, MethodWrapperType, SimpleNamespace
from typing import Annotated, Any, NamedTuple, Union, cast, get_args, get_origin, get_type_hints

import docstring_parser
from pydantic import Field, PydanticUserError, TypeAdapter

from ._errors import InvalidRequestError
from ._value import Json

_POSITIONAL = (Parameter.POSITIONAL_ONLY, Parameter.POSITIONAL_OR_KEYWORD)
_MOST_LAYERS = 100
_ARGUMENT_SECTIONS = re.compile(
    r"""
    ^(Args|Arguments|Parameters|Params): (\n[ \t].* | \n(?=\n))* (\n|\Z)  # Google: up to a line that is not indented
    | ^(Other\ )?Parameters\n-+ (\n(?!.+\n---).*)* (\n|\Z)           # NumPy: up to the next heading
    | ^[:@](param|type)\b.* (\n[ \t].*)* (\n|\Z)                     # Sphinx
    """,
    re.MULTILINE | re.VERBOSE,
)


class Layers(NamedTuple):
    """What the partials, methods and decorators around a function make of it. It holds none of the bound values."""

    name: str
    docstring: str
    bound_positions: int
    bound_names: frozenset[str]


def unwrap(function: Any) -> tuple[Any, Layers]:
    """The function that has the signature, and what lies around it. The outermost name and docstring count."""
    name = docstring = class_docstring = ""
    positions = 0
    names: set[str] = set()
    for _ in range(_MOST_LAYERS):
        name = name or getattr(function, "__name__", "")
        if function.__doc__ != type(function).__doc__:
            docstring = docstring or function.__doc__ or ""
        if isinstance(function, partial):
            positions += len(function.args)
            names.update(function.keywords)
            function = function.func
        elif isinstance(function, MethodType):
            docstring = docstring or inspect.getdoc(function) or ""
            positions += 1
            function = function.__func__
        elif hasattr(function, "__wrapped__") and (
            isinstance(function.__wrapped__, partial) or not hasattr(function, "__signature__")
        ):
            function = function.__wrapped__
            if docstring == partial.__doc__:  # a bare partial gives a decorator this docstring, and no name
                name, docstring = "", ""
        elif inspect.isroutine(function) or isinstance(function, type | MethodWrapperType):
            break
        else:
            name = name or type(function).__name__
            class_docstring = type(function).__doc__ or ""
            if class_docstring.startswith(f"{type(function).__name__}("):  # made by `dataclass`, with the defaults
                class_docstring = ""
            function = function.__call__
            if isinstance(function, MethodType):  # whose docstring would otherwise be inherited from `type`
                positions += 1
                function = function.__func__
    return function, Layers(name, docstring or class_docstring, positions, frozenset(names))


class Parameters:
    """The parameters of a function that are not bound.

    Attributes:
        description: The docstring, less its section on arguments, which is in `schema`.
    """

    def __init__(self, function: Any, layers: Layers) -> None:
        self.description, described = _read_docstring(layers.docstring)
        try:
            declared = list(inspect.signature(function).parameters.values())
            taken = [p for p in declared if p.kind in _POSITIONAL][: layers.bound_positions]
            self._bound = layers.bound_names.union(p.name for p in taken if p.kind is not Parameter.POSITIONAL_ONLY)
            hidden = layers.bound_names.union(p.name for p in taken)
            free = [p for p in declared if p.name not in hidden and p.kind is not Parameter.VAR_POSITIONAL]
            self._positional = [p.name for p in free if p.kind is Parameter.POSITIONAL_ONLY]
            self._adapter: TypeAdapter[Json] = TypeAdapter(_stand_in(function, free))
            self.schema = self._adapter.json_schema()
        except (PydanticUserError, NameError, TypeError, ValueError) as error:
            cause = getattr(error, "message", error)
            raise InvalidRequestError(f"a parameter of tool {layers.name!r} has no JSON Schema: {cause}") from None
        for name, schema in self.schema["properties"].items():
            if described.get(name):
                schema.setdefault("description", described[name])

    def bind(self, function: Callable[..., Any], arguments: bytes) -> Callable[[], Any]:
        """`function` with a model's JSON arguments, converted to the parameters' types.

        Raises:
            ValueError: They do not fit.
        """
        values = self._adapter.validate_json(arguments)
        # Only a function with `**kwargs` lets such a name get this far.
        overridden = self._bound & values.keys()
        if overridden:
            raise ValueError(f"{min(overridden)}: Unexpected keyword argument")
        positional = [values.pop(name) for name in self._positional]
        return partial(function, *positional, **values)


def _stand_in(function: Any, parameters: list[Parameter]) -> Any:
    """A function that takes just these parameters and returns its arguments, for pydantic to read and validate."""

    def arguments(**values: Any) -> Json:
        return values

    # The other annotations may name types that are imported only for type checkers.
    annotations = {p.name: p.annotation for p in parameters if p.annotation is not Parameter.empty}
    module = sys.modules.get(getattr(function, "__module__", ""))
    namespace = getattr(function, "__globals__", None) or getattr(module, "__dict__", {})
    hints = get_type_hints(SimpleNamespace(__annotations__=annotations), namespace, include_extras=True)
    arguments.__annotations__ = {name: _with_description(hint) for name, hint in hints.items()}
    by_keyword = [p if p.kind is Parameter.VAR_KEYWORD else p.replace(kind=Parameter.KEYWORD_ONLY) for p in parameters]
    cast(Any, arguments).__signature__ = inspect.Signature(by_keyword)
    return arguments


def _with_description(hint: Any) -> Any:
    """Turn the text in `Annotated[int, "text"]` into the description that pydantic reads."""
    choices = get_args(hint) if get_origin(hint) is Union else (hint,)
    extras = [extra for choice in choices if get_origin(choice) is Annotated for extra in get_args(choice)[1:]]
    text = " ".join(extra for extra in extras if isinstance(extra, str))
    return Annotated[hint, Field(description=text)] if text else hint


def _read_docstring(docstring: str) -> tuple[str, dict[str, str | None]]:
    """The description, and what a Google, NumPy or Sphinx docstring says of each argument."""
    parsed = docstring_parser.parse(docstring)
    described = {parameter.arg_name: parameter.description for parameter in parsed.params}
    # The parser drops the sections that it does not know, so the description is cut from the text itself.
    text = inspect.cleandoc(docstring)
    return (_ARGUMENT_SECTIONS.sub("", text).strip() if described else text), described
