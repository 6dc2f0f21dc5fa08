"""Tools from callables and from MCP, and the Toolbox that runs them."""

import asyncio
import dataclasses
import datetime
import functools
import gc
import threading
import weakref
from typing import Annotated

import pytest
from mcp import Client
from mcp.server.mcpserver import Image, MCPServer
from mcp.types import Tool as McpTool
from pydantic import BaseModel, Field, create_model

from modelbay import LlmRequest, Media, Message, OutputSchema, Tool, Toolbox, ToolCall, UsageError
from modelbay.testing import FakeLlm

SCHEMA = {"type": "object", "properties": {"path": {"type": "string"}}, "required": ["path"]}


def forecast(token: "OnlyForTypeCheckers", city: str, days: int = 1, **more: str) -> "OnlyForTypeCheckers":  # noqa: F821
    """Tomorrow's weather.

    Args:
        token: The private key.
        city: Its English name.

    Returns:
        The sky.
    """
    return [token, city, days]


def decorated(function):
    @functools.wraps(function)
    def wrapper(*args, **keywords):
        return function(*args, **keywords)

    return wrapper


class Shop:
    def __call__(self, order: int, /, *rest) -> int:
        """Find an order."""
        return order

    async def book(self, day: Annotated[datetime.date, "Any weekday"] | None, seats: int = Field(2, ge=1)):
        return f"{day:%A} for {seats}"


def result(toolbox, name, **arguments):
    return toolbox.run(ToolCall("c", name, arguments)).parts[0]


@pytest.mark.parametrize(
    "bound",
    [
        functools.partial(forecast, "k-123"),
        functools.partial(forecast, token="k-123"),
        functools.partial(decorated(forecast), token="k-123"),
        decorated(functools.partial(forecast, token="k-123")),
        functools.update_wrapper(functools.partial(forecast, "k-123"), forecast),
    ],
)
def test_a_bound_value_is_not_sent_and_cannot_be_overridden(bound):
    tool = Tool.of(bound)
    assert (tool.name, tool.description) == ("forecast", "Tomorrow's weather.\n\nReturns:\n    The sky.")
    assert tool.parameters["properties"]["city"]["description"] == "Its English name."
    assert not any(word in tool.to_json() for word in ("k-123", "token", "private"))
    assert result(Toolbox([bound]), "forecast", city="Oslo").content == '["k-123","Oslo",1]'
    assert result(Toolbox([bound]), "forecast", city="Oslo", token="mine").content.startswith("Invalid arguments")


def test_objects_and_methods_are_tools_whose_arguments_are_converted():
    toolbox = Toolbox([Shop(), Shop().book])
    find, book = toolbox
    assert (find.name, find.description, list(find.parameters["properties"])) == ("Shop", "Find an order.", ["order"])
    assert book.parameters["properties"]["day"]["description"] == "Any weekday"
    assert result(toolbox, "Shop", order="7").content == "7"
    assert result(toolbox, "book", day="2030-01-07").content == "Monday for 2"


@pytest.mark.parametrize(
    ("section", "rest"),
    [
        ("Args:\n    city: Its\n        name.\n\n", "Caution:\n    It costs money."),
        ("Parameters\n----------\ncity : str\n    Its\n    name.\n\n", "Notes\n-----\nIt costs money."),
        (":param city: Its\n    name.\n:type city: str\n", ":returns: The sky."),
    ],
)
def test_only_the_section_on_arguments_leaves_the_description(section, rest):
    def look(city: str): ...

    look.__doc__ = f"Look.\n\n{section}{rest}"
    tool = Tool.of(look)
    assert tool.description == f"Look.\n\n{rest}"
    assert tool.parameters["properties"]["city"]["description"].split() == ["Its", "name."]


def test_an_objects_fields_are_not_sent():
    @dataclasses.dataclass
    class Search:
        key: str = "k-123"

        def __call__(self, query: str): ...

    assert "k-123" not in Tool.of(Search()).to_json()


@pytest.mark.parametrize("form", [lambda tool: tool, McpTool.model_dump, lambda tool: tool.model_dump(by_alias=True)])
def test_mcp_tools_are_taken_as_they_are(form):
    listed = form(McpTool.model_validate({"name": "fs.read", "description": "Read.", "inputSchema": SCHEMA}))
    assert LlmRequest([Message.user("Hi")], tools=[listed]).tools == (Tool("fs.read", "Read.", SCHEMA),)
    toolbox = Toolbox([(listed, lambda **arguments: arguments)])
    assert result(toolbox, "fs.read", path="a").content == '{"path":"a"}'
    assert "path: 1 is not of type 'string'" in result(toolbox, "fs.read", path=1).content


async def test_a_toolbox_runs_the_tools_of_an_mcp_server():
    server = MCPServer("maps")

    @server.tool()
    def draw(name: str):
        return [f"A map of {name[0]}", Image(data=b"png", format="png")]

    async with Client(server) as client:

        async def call(name, /, **arguments):
            return await client.call_tool(name, arguments)

        toolbox = Toolbox((tool, functools.partial(call, tool.name)) for tool in (await client.list_tools()).tools)
        drawn, failed = (await toolbox.arun([ToolCall("1", "draw", {"name": name}) for name in ("Oslo", "")])).parts
    assert (drawn.content, drawn.media, drawn.is_error) == ("A map of O", (Media("image/png", b"png"),), False)
    assert failed.is_error


def test_any_number_of_tools_and_output_types_is_read_once():
    functions = [eval(f"lambda x{number}: 0") for number in range(300)]
    for function in functions:
        function.__name__ = "f"
    models = [create_model("M", x=int) for _ in range(300)]

    def read():
        return [*map(Tool.of, functions + models), *(OutputSchema.of(list[model]) for model in models)]

    assert all(first is second for first, second in zip(read(), read(), strict=True))


def test_what_is_made_for_one_request_is_freed():
    def request():
        user = Shop()

        def whoami(greeting: str):
            return user

        model = create_model("M", x=int)
        tools = Toolbox([whoami, user.book, functools.partial(forecast, user)])
        LlmRequest([Message.user("Hi")], tools=[*tools, model], output=list[model])
        return weakref.ref(user), weakref.ref(model)

    references = request()
    gc.collect()
    assert [reference() for reference in references] == [None, None]


def test_a_bad_call_goes_back_to_the_model():
    toolbox = Toolbox([Shop().book])
    calls = [ToolCall("1", "boook", {}), ToolCall("2", "book", {"day": "soon", "seats": 0, "pet": "cat"})]
    llm = FakeLlm(*calls, "Sorry.")
    history = [Message.user("A table, please.")]
    while (response := llm.generate(history, tools=toolbox)).tool_calls:
        history += [response.message, toolbox.run(response.tool_calls)]
    unknown, invalid = history[2].parts[0], history[4].parts[0]
    assert unknown.is_error and "Did you mean 'book'?" in unknown.content
    assert invalid.is_error and all(name in invalid.content for name in ("day", "seats", "pet"))


async def test_a_tools_exception_is_logged_and_its_text_is_kept_from_the_model(caplog):
    def query():
        raise ValueError("postgres://app:hunter2@db")

    call = ToolCall("c", "query", {})
    assert Toolbox([query]).run(call) == await Toolbox([query]).arun(call)
    failed = result(Toolbox([query]), "query")
    assert (failed.is_error, failed.content) == (True, "The tool failed with ValueError.")
    assert "hunter2" in caplog.text
    assert "hunter2" in result(Toolbox([query], show_errors=(ValueError,)), "query").content
    with pytest.raises(ValueError, match="hunter2"):
        await Toolbox([query], raise_errors=(Exception,)).arun(call)


async def test_a_turns_calls_run_at_once_and_keep_their_order():
    started = threading.Event()

    def slow():
        return started.wait(30)

    async def quick():
        await asyncio.sleep(0)
        started.set()
        return Media("image/png", b"png")

    toolbox = Toolbox([slow, quick])
    first, second = (await toolbox.arun([ToolCall("1", "slow", {}), ToolCall("2", "quick", {})])).parts
    assert (first.content, second.media[0].data) == ("true", b"png")
    assert result(toolbox, "quick").media  # the blocking form, inside a running loop


def test_a_model_needs_a_function():
    class Order(BaseModel):
        number: int

    assert result(Toolbox([(Order, lambda order: order.number + 1)]), "Order", number=1).content == "2"
    with pytest.raises(UsageError, match="pair"):
        Toolbox([Order])
