"""Checks a request against the official openai package's own types, refusing unknown keys at every depth."""

from functools import cache

from openai.types.chat import completion_create_params
from openai.types.realtime import RealtimeClientEventParam
from openai.types.responses import input_token_count_params, response_create_params
from pydantic import TypeAdapter
from pydantic_core import SchemaValidator


def check_request(body):
    if "input" in body:
        kind = response_create_params.ResponseCreateParams
    else:
        kind = completion_create_params.CompletionCreateParams
    _validator(kind).validate_python(body, strict=True)
    return body


def check_count_request(body):
    _validator(input_token_count_params.InputTokenCountParams).validate_python(body, strict=True)
    return body


def check_live_event(event):
    _validator(RealtimeClientEventParam).validate_python(event, strict=True)
    return event


@cache
def _validator(kind):
    return SchemaValidator(_closed(TypeAdapter(kind).core_schema))


def _closed(node):
    if isinstance(node, list | tuple):
        return type(node)(map(_closed, node))
    if not isinstance(node, dict):
        return node
    node = {key: _closed(value) for key, value in node.items()}
    if node.get("type") == "generator":
        # pydantic checks an Iterable only as it is consumed, which here would be never.
        node["type"] = "list"
    elif node.get("type") == "typed-dict":
        node["extra_behavior"] = "forbid"
    return node
