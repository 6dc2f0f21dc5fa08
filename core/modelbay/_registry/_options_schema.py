"""A provider's options as JSON Schema, for a host's settings form."""

from typing import Any

from pydantic import BaseModel, TypeAdapter

from modelbay._values import Json
from modelbay.secrets import Secret


def options_schema(model: type[BaseModel]) -> Json:
    schema = model.model_json_schema()
    _mark_secrets(schema, TypeAdapter(Secret).json_schema()["pattern"])
    return schema


def _mark_secrets(node: Any, secret_pattern: str) -> None:
    if isinstance(node, list):
        for item in node:
            _mark_secrets(item, secret_pattern)
    elif isinstance(node, dict):
        _mark_secrets(list(node.values()), secret_pattern)
        # A form looks at the field itself, so an optional secret is marked outside its `anyOf` too.
        choices = node["anyOf"] if isinstance(node.get("anyOf"), list) else ()
        if node.get("pattern") == secret_pattern or any(choice.get("writeOnly") for choice in choices):
            node.update(format="password", writeOnly=True)
