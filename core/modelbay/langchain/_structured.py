"""`with_structured_output`: what to ask the model for, and how to read its answer."""

from typing import Any

from langchain_core.exceptions import ModelRefusalError, OutputParserException
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.output_parsers import (
    BaseCumulativeTransformOutputParser,
    JsonOutputKeyToolsParser,
    JsonOutputParser,
    PydanticOutputParser,
    PydanticToolsParser,
)
from langchain_core.outputs import ChatGeneration
from langchain_core.runnables import Runnable, RunnableLambda
from langchain_core.utils.function_calling import convert_to_json_schema, convert_to_openai_tool
from langchain_core.utils.pydantic import is_basemodel_subclass

from modelbay._values import FinishReason, OutputSchema, UsageError


class _WholeAnswerParser(BaseCumulativeTransformOutputParser[Any]):
    """Refuses an answer that ended early, whose JSON LangChain's own parsers would complete."""

    parser: Any
    expected: FinishReason

    def parse_result(self, result: list[Any], *, partial: bool = False) -> Any:
        message = result[0].message
        reason = message.response_metadata.get("finish_reason")
        problem = message.response_metadata.get("invalid_output")
        if reason == FinishReason.SAFETY:
            raise ModelRefusalError(raw_message=message)
        if reason is None:  # the stream has not ended yet
            return self.parser.parse_result(result, partial=partial)
        if problem or reason != self.expected:
            raise OutputParserException(
                problem or f"the answer has no whole value: its finish reason is {reason}", llm_output=message.text
            )
        return self.parser.parse_result(result)

    def parse(self, text: str) -> Any:
        return self.parser.parse(text)

    def with_raw(self, raw: AIMessage) -> dict[str, Any]:
        try:
            return {"raw": raw, "parsed": self.parse_result([ChatGeneration(message=raw)]), "parsing_error": None}
        except (ValueError, ModelRefusalError) as error:
            return {"raw": raw, "parsed": None, "parsing_error": error}


def structured(
    model: BaseChatModel, schema: Any, method: str, strict: bool | None, include_raw: bool, options: dict[str, Any]
) -> Runnable[Any, Any]:
    is_model = isinstance(schema, type) and is_basemodel_subclass(schema)
    if schema is None and method != "json_mode":
        raise UsageError("with_structured_output needs a schema, unless the method is json_mode")
    if schema is not None:
        traced = {"kwargs": {"method": method, "strict": strict}, "schema": schema}
        options = {"ls_structured_output_format": traced, **options}
    parser: Any
    if method == "function_calling":
        name = convert_to_openai_tool(schema)["function"]["name"]
        bound = model.bind_tools([schema], tool_choice=name, strict=strict, **options)
        if is_model:
            parser = PydanticToolsParser(tools=[schema], first_tool_only=True)
        else:
            parser = JsonOutputKeyToolsParser(key_name=name, first_tool_only=True)
        parser = _WholeAnswerParser(parser=parser, expected=FinishReason.TOOL_CALLS)
    elif method in ("json_schema", "json_mode"):
        output = _output(schema, strict) if method == "json_schema" else {"type": "json_object"}
        bound = model.bind(response_format=output, keep_invalid_output=include_raw, **options)
        parser = PydanticOutputParser(pydantic_object=schema) if is_model else JsonOutputParser()
        parser = _WholeAnswerParser(parser=parser, expected=FinishReason.STOP)
    else:
        raise UsageError(f"method is json_schema, function_calling or json_mode, not {method!r}")
    return bound.pipe(RunnableLambda(parser.with_raw) if include_raw else parser)


def _output(schema: Any, strict: bool | None) -> OutputSchema:
    if hasattr(schema, "model_json_schema"):
        output = OutputSchema.of(schema)
    elif isinstance(schema, dict) and "schema" in schema:
        output = OutputSchema.of({"type": "json_schema", "json_schema": schema})
    elif isinstance(schema, dict) and not schema.keys() & {"function", "parameters", "input_schema"}:
        output = OutputSchema.of(schema)
    else:
        # LangChain knows its own ways to write one: a tool, a pydantic 1 model, a TypedDict with descriptions.
        output = OutputSchema(convert_to_json_schema(schema))
    return output if strict is None else output.replace(strict=strict)
