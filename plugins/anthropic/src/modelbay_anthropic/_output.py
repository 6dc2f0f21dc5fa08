"""Structured output for any schema: natively where the model can enforce it, and else through a tool or in words."""

from graphlib import CycleError, TopologicalSorter
from typing import Any, NamedTuple

from modelbay import (
    Call,
    CapabilityError,
    FinishReason,
    LlmRequest,
    LlmResponse,
    OutputSchema,
    Part,
    Text,
    Tool,
    ToolCall,
)
from modelbay.wire import (
    Json,
    SchemaPath,
    cached_rewrite,
    encode,
    inline_root,
    map_subschemas,
    schema_instruction,
    with_instruction,
    wrap_schema,
)

from ._claude import asks_to_think
from ._pauses import Send
from ._profile import ClaudeProfile
from ._schema import closed_schema, is_object

_WRAPPER = "value"
_NOT_FOR_A_ROOT = frozenset({"$ref", "anyOf", "oneOf", "allOf", "not", "enum", "const", "if"})


class OutputPlan:
    """How one request's `output` is asked for: natively, through a tool, or in the system text.

    Args:
        request: The caller's request, with or without an `output`.
        profile: The model's profile, whose `output_mode` and limits decide.

    Attributes:
        request: What to send. It has an `output` only if the vendor's native form is to be used.

    Raises:
        CapabilityError: The output is `strict`, and the native form cannot enforce its schema.
    """

    def __init__(self, request: LlmRequest, profile: ClaudeProfile) -> None:
        self.request = request
        self._tool: str | None = None
        self._wrapped = False
        output = request.output
        if output is None or _goes_natively(request, output, profile):
            return
        self.request = request.replace(output=None)
        if profile.output_mode == "prompt":
            self.request = with_instruction(self.request, schema_instruction(output.schema))
        elif request.tool_choice in (None, "auto", "none"):  # otherwise the reply is a call to the caller's tool
            self._offer_tool(output, profile)

    async def send(self, send: Send, call: Call) -> LlmResponse:
        """Make the call.

        Args:
            send: Sends a request to the model, and gives its response.
            call: The call under way. If the output comes through a tool, its deltas are held back.

        Returns:
            The response, whose text is the output in the caller's own schema.
        """
        if self._tool is None:
            return await send(self.request, call)
        call.hold_output()
        return self._as_text(await send(self.request, call))

    def _offer_tool(self, output: OutputSchema, profile: ClaudeProfile) -> None:
        request = self.request
        name = "final_answer"
        while any(tool.name == name for tool in request.tools):
            name += "_"
        self._tool = name
        parameters, self._wrapped = _as_parameters(output.schema)
        tool = Tool(name, "Gives your final answer. Call it once, by itself, when you need no other tool.", parameters)
        if request.tool_choice == "none":
            request = request.replace(tools=(), vendor_tools=(), tool_choice=None)
        # A forced call rules out thinking and would cut a search short. `extra` may ask for either.
        may_think = asks_to_think(request) or profile.thinks_by_default
        can_force = profile.forced_tools and not (may_think or request.vendor_tools or request.extra)
        self.request = request.replace(tools=(*request.tools, tool), tool_choice="required" if can_force else None)
        if not can_force:
            instruction = f"Give your final answer by calling the tool {name}, and never as text."
            self.request = with_instruction(self.request, instruction)

    def _as_text(self, response: LlmResponse) -> LlmResponse:
        """Turn the call of the output tool into the response's text. Without one, the model's own text is validated."""
        message = response.message
        answers = [made for made in message.tool_calls if made.name == self._tool]
        if not answers:
            return response
        parts: list[Part] = [part for part in message.parts if not (type(part) is ToolCall and part.name == self._tool)]
        if len(answers) < len(message.tool_calls):  # too early: the model has yet to see the other calls' results
            return response.replace(message=message.replace(parts=tuple(parts)))
        value: Any = answers[0].arguments
        if self._wrapped:
            value = value.get(_WRAPPER, value)
        parts = [part for part in parts if type(part) is not Text]
        parts.append(Text(encode(value).decode()))
        # The citations are kept without their spans, which pointed into the text that was just dropped.
        sources = tuple(dict.fromkeys(cited.replace(start=None, end=None) for cited in message.citations))
        message = message.replace(parts=tuple(parts), citations=sources)
        return response.replace(message=message, finish_reason=FinishReason.STOP)


def _goes_natively(request: LlmRequest, output: OutputSchema, profile: ClaudeProfile) -> bool:
    # Around a search or a citation, the model writes text that is not the JSON.
    if profile.output_mode != "native" or request.vendor_tools or request.citations:
        return False
    try:
        survey = _survey(output.schema if output.strict is False else closed_schema(output.schema))
    except CapabilityError:
        if output.strict:
            raise
        return False
    limits = ((survey.optional, profile.max_optional_properties), (survey.unions, profile.max_union_properties))
    is_too_large = any(limit is not None and count > limit for count, limit in limits)
    return not (survey.has_open_object or survey.is_recursive or is_too_large)


class _Survey(NamedTuple):
    """What decides whether constrained decoding takes a schema. The numbers count properties."""

    has_open_object: bool
    is_recursive: bool
    optional: int
    unions: int


@cached_rewrite
def _survey(schema: Json) -> _Survey:
    nodes: list[Json] = []
    #: For each place in the schema, the places that it holds or refers to.
    leads_to: dict[str, list[str]] = {}

    def visit(node: Any, path: SchemaPath) -> Any:
        if isinstance(node, dict):
            nodes.append(node)
            places = leads_to[path.pointer] = [node["$ref"]] if "$ref" in node else []

            def visit_child(child: Any, child_path: SchemaPath) -> None:
                places.append(child_path.pointer)
                visit(child, child_path)

            map_subschemas(node, path, visit_child)

    visit(schema, SchemaPath())
    try:
        TopologicalSorter(leads_to).prepare()
        is_recursive = False
    except CycleError:
        is_recursive = True
    objects = [node for node in nodes if is_object(node)]
    properties = [held for node in objects for held in node.get("properties", {}).values() if isinstance(held, dict)]
    return _Survey(
        has_open_object=any(node.get("additionalProperties") is not False for node in objects),
        is_recursive=is_recursive,
        optional=sum(len(node.get("properties", {}).keys() - node.get("required", ())) for node in objects),
        unions=sum("anyOf" in held or isinstance(held.get("type"), list) for held in properties),
    )


@cached_rewrite
def _as_parameters(schema: Json) -> tuple[Json, bool]:
    """A tool's parameters for the schema, and whether it became their one property since it is no plain object."""
    root = inline_root(schema)
    if root.get("type") == "object" and root.get("properties") and _NOT_FOR_A_ROOT.isdisjoint(root):
        return root, False
    return wrap_schema(schema, _WRAPPER), True
