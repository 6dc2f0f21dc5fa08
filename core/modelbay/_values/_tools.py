"""Tool declarations."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable
from functools import lru_cache
from typing import TYPE_CHECKING, Any, cast

from msgspec import field
from msgspec.structs import force_setattr

from ._errors import InvalidRequestError
from ._value import Json, Value, snapshot

if TYPE_CHECKING:
    from pydantic import BaseModel


class Tool(Value, frozen=True):
    """A function that the model may call. `strict` asks the vendor to enforce the schema."""

    name: str
    description: str = ""
    parameters: Json = field(default_factory=lambda: {"type": "object", "properties": {}})
    strict: bool | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.parameters, dict):
            raise InvalidRequestError(
                f"the parameters of tool {self.name!r} must be a JSON Schema; for a model, use Tool.from_model"
            )
        force_setattr(self, "parameters", snapshot(self.parameters, "a tool's parameters"))

    @classmethod
    def from_model(cls, model: type[BaseModel], *, name: str | None = None, strict: bool | None = None) -> Tool:
        """A tool whose arguments are the model's fields, described by its docstring."""
        schema = model.model_json_schema()
        # A model that contains itself is a reference to its own definition.
        root = schema["$defs"][schema["$ref"].rpartition("/")[2]] if "$ref" in schema else schema
        return cls(name or model.__name__, root.pop("description", ""), schema, strict)

    @classmethod
    def from_function(
        cls, function: Callable[..., Any], *, name: str | None = None, strict: bool | None = None
    ) -> Tool:
        """A tool whose arguments are the function's parameters, described by its docstring."""
        import inspect

        from pydantic import PydanticUserError, TypeAdapter

        name = name or getattr(function, "__name__", "<unnamed>")
        if name.startswith("<"):
            raise InvalidRequestError("this tool has no name; pass Tool.from_function(function, name=...)")
        try:
            for parameter in inspect.signature(function).parameters.values():
                if parameter.kind in (parameter.POSITIONAL_ONLY, parameter.VAR_POSITIONAL):
                    raise InvalidRequestError(f"tool {name!r} must take {parameter.name!r} by keyword")
            schema = TypeAdapter(cast(Any, function)).json_schema()
        except (PydanticUserError, NameError, ValueError) as error:
            cause = getattr(error, "message", error)
            raise InvalidRequestError(f"a parameter of tool {name!r} has no JSON Schema: {cause}") from None
        return cls(name, inspect.getdoc(function) or "", schema, strict)


def as_tools(declared: object) -> tuple[Tool, ...]:
    if not declared:
        return ()
    if not isinstance(declared, Iterable):
        raise InvalidRequestError("`tools` is a list, also for one tool")
    return tuple(map(as_tool, declared))


def as_tool(declared: object) -> Tool:
    if isinstance(declared, Tool):
        return declared
    if not callable(declared):
        raise InvalidRequestError(f"a tool is a Tool, a pydantic model or a function, not {type(declared).__name__}")
    return _derive(declared) if isinstance(declared, Hashable) else Tool.from_function(declared)


@lru_cache(maxsize=256)
def _derive(declared: Any) -> Tool:
    return Tool.from_model(declared) if hasattr(declared, "model_json_schema") else Tool.from_function(declared)
