"""An MCP server on stdio, whose tools have names and schemas that MCP allows and some vendor refuses."""

from typing import Literal

from mcp.server.mcpserver import MCPServer
from pydantic import BaseModel

TEXT = {"type": "string"}
#: As servers in other languages write them.
SCHEMAS = {
    "3d.regions": {"type": "object"},
    "files.attach": {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "type": "object",
        "oneOf": [
            {"properties": {"text": TEXT}, "required": ["text"]},
            {"properties": {"link": {"$ref": "#/oneOf/0/properties/text"}}, "required": ["link"]},
        ],
    },
    "walk": {
        "type": "object",
        "$ref": "#/$defs/Node",
        "$defs": {"Node": {"type": "object", "properties": {"label": TEXT, "next": {"$ref": "#/$defs/Node"}}}},
    },
}


class Server(MCPServer):
    async def list_tools(self):
        tools = await super().list_tools()
        return [tool.model_copy(update={"input_schema": SCHEMAS.get(tool.name, tool.input_schema)}) for tool in tools]


class Event(BaseModel):
    kind: Literal["call", "meal"]
    guests: dict[str, int] = {}
    after: "Event | None" = None


server = Server("made-up", log_level="ERROR")


@server.tool("calendar.add")
def add(event: Event, room: str | None = None) -> str:
    """Add an event."""
    return f"added a {event.kind} for {sum(event.guests.values())}"


@server.tool("3d.regions")
def regions() -> str:
    return "north and south"


@server.tool("files.attach")
def attach(text: str = "", link: str = "") -> str:
    return f"attached {text or link}"


@server.tool()
def walk(label: str, next: dict) -> str:
    return f"from {label} to {next['label']}"


@server.tool("long_" * 25)
def long() -> str:
    return "a long name"


if __name__ == "__main__":
    server.run()
