"""Tools' declarations, in the form that all of the vendor's APIs share."""

from modelbay import Tool
from modelbay.wire import Json, cached_declarations

from ._strict import rewrite, with_items


def function(tool: Tool) -> Json:
    declared: Json = {"name": tool.name, "parameters": tool.parameters}
    if tool.description:
        declared["description"] = tool.description
    if tool.strict is not None:
        declared["strict"] = tool.strict
    return declared


@cached_declarations
def rewritten_functions(tool: Tool) -> Json:
    if tool.strict:
        return function(tool) | {"parameters": rewrite(tool.parameters).strict_schema(f"the tool {tool.name!r}")}
    return function(tool) | {"parameters": with_items(tool.parameters)}
