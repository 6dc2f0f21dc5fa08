"""Tool declarations."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import is_dataclass
from typing import TYPE_CHECKING, Any, Literal, Protocol

import msgspec
from msgspec import field
from msgspec.structs import force_setattr

from ._cache import cached
from ._errors import InvalidRequestError
from ._value import Json, Value, convert, snapshot

if TYPE_CHECKING:
    from ._functions import Parameters


class _Dumps(Protocol):
    def model_dump(self) -> Json: ...


#: A dict in a form of the chat-completions API or of MCP, or the openai or mcp package's object for one.
Foreign = Mapping[str, Any] | _Dumps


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
    def of(cls, declared: Tool | Callable[..., Any] | Foreign) -> Tool:
        """A tool from anything that `tools` takes: a callable, a pydantic model, or a chat-completions or MCP tool.

        Raises:
            InvalidRequestError: It is none of these, or a parameter has no JSON Schema.
        """
        if isinstance(declared, Tool):
            return declared
        if is_model(declared):
            model: Any = declared
            return cached(model, "tool", lambda: cls.from_model(model))
        if callable(declared):
            return cls.from_function(declared)
        return _read_tool(declared)

    @classmethod
    def from_model(cls, model: type[Any], *, name: str | None = None, strict: bool | None = None) -> Tool:
        """A tool whose arguments are the fields of a pydantic model or dataclass, described by its docstring."""
        from pydantic import PydanticUserError, TypeAdapter

        try:
            schema = getattr(model, "model_json_schema", TypeAdapter(model).json_schema)()
        except PydanticUserError as error:
            raise InvalidRequestError(f"a field of {model.__name__} has no JSON Schema: {error.message}") from None
        # A model that contains itself is a reference to its own definition.
        root = schema["$defs"][schema["$ref"].rpartition("/")[2]] if "$ref" in schema else schema
        return cls(name or model.__name__, root.pop("description", ""), schema, strict)

    @classmethod
    def from_function(
        cls, function: Callable[..., Any], *, name: str | None = None, strict: bool | None = None
    ) -> Tool:
        """A tool whose arguments are the parameters of a callable, described by its docstring and `Annotated` text.

        Values that are bound with `functools.partial` are no part of it, and nor are their names.
        """
        return read_function(function, name, strict)[0]

    def to_chat(self) -> Json:
        """The tool in the chat-completions form."""
        function: Json = {"name": self.name}
        if self.description:
            function["description"] = self.description
        function["parameters"] = snapshot(self.parameters, "a tool's parameters")
        if self.strict is not None:
            function["strict"] = self.strict
        return {"type": "function", "function": function}


def is_model(declared: object) -> bool:
    return isinstance(declared, type) and (hasattr(declared, "model_json_schema") or is_dataclass(declared))


def read_function(
    function: Callable[..., Any], name: str | None = None, strict: bool | None = None
) -> tuple[Tool, Parameters]:
    from ._functions import Parameters, unwrap

    inner, layers = unwrap(function)
    if name:
        layers = layers._replace(name=name)
    if not layers.name or layers.name.startswith("<"):
        raise InvalidRequestError("this tool has no name; pass Tool.from_function(function, name=...)")

    def read() -> tuple[Tool, Parameters]:
        parameters = Parameters(inner, layers)
        return Tool(layers.name, parameters.description, parameters.schema, strict), parameters

    return cached(inner, (layers, strict), read)


class _Function(Value, frozen=True):
    name: str
    description: str | None = None
    parameters: Json | None = None
    strict: bool | None = None


class _ChatTool(Value, frozen=True):
    type: Literal["function"]
    function: _Function


class _McpTool(Value, frozen=True, rename="camel", forbid_unknown_fields=False):
    """MCP's other fields, such as `annotations` and `icons`, are for the host."""

    name: str
    input_schema: Json
    description: str | None = None
    title: str | None = None


def _read_tool(declared: object) -> Tool:
    if not (isinstance(declared, Mapping) or hasattr(declared, "model_dump")):
        raise InvalidRequestError(
            f"a tool is a Tool, a pydantic model, a function or a dict, not {type(declared).__name__}"
        )
    fields: Json = convert(declared, dict, "this is no tool")
    if "input_schema" in fields:  # as the mcp package dumps it by default
        fields["inputSchema"] = fields.pop("input_schema")
    if "inputSchema" in fields:
        mcp = convert(fields, _McpTool, "this is no MCP tool")
        return Tool(mcp.name, mcp.description or mcp.title or "", mcp.input_schema)
    function = convert(fields, _ChatTool, "this is no chat-completions tool").function
    tool = Tool(function.name, function.description or "", strict=function.strict)
    return tool.replace(parameters=function.parameters) if function.parameters else tool


def as_tools(declared: Any) -> tuple[Tool, ...]:
    if not declared:
        return ()
    if isinstance(declared, Mapping) or not isinstance(declared, Iterable):
        raise InvalidRequestError("`tools` is a list, also for one tool")
    return tuple(map(Tool.of, declared))


class _Name(Value, frozen=True):
    name: str


class _ChatToolChoice(Value, frozen=True):
    type: Literal["function"]
    function: _Name


def chosen_tool(choice: object) -> str:
    """The name in a `tool_choice` of the chat-completions form."""
    return convert(choice, _ChatToolChoice, "tool_choice is auto, none, required or a tool's name").function.name


def parse_arguments(text: str) -> Json:
    """A call's arguments from their JSON. Vendors write none as `{}`, as `null` or as nothing.

    Raises:
        ValueError: It is no JSON object.
    """
    try:
        arguments: Json | None = msgspec.json.decode(text.strip() or "null", type=dict | None)
    except (msgspec.DecodeError, RecursionError) as error:
        raise ValueError(str(error)) from None
    return arguments or {}
