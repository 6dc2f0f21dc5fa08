"""The parts that Google's own tools leave in a turn, as steps that each join a call and its result."""

from collections import deque

from msgspec import Struct

from modelbay.wire import Json, Reply, optional, required

WEB_SEARCH = "web_search"
CODE_EXECUTION = "code_execution"
STEP_KEYS = frozenset({"executableCode", "codeExecutionResult", "toolCall", "toolResponse"})


class _Step(Struct):
    tool: str
    input: Json = {}
    output: str = ""
    is_error: bool = False
    #: The parts from this call up to the next, so that together the steps send all of them back in order.
    parts: list[Json] = []


class StepReader:
    """Holds a run of such parts until it ends, since a stream may send a result later than its call.

    Attributes:
        waiting: The steps that are not yet in the reply.
        queries: Every web search so far.
    """

    def __init__(self, reply: Reply, path: str) -> None:
        self._reply = reply
        self._path = path
        self.waiting: list[_Step] = []
        self.queries: list[str] = []
        self._without_result: dict[str | None, deque[_Step]] = {}

    def read(self, part: Json) -> None:
        key = min(STEP_KEYS.intersection(part))
        item, path = required(part, key, dict, self._path), f"{self._path}.{key}"
        if key == "executableCode":
            code = optional(item, "code", str, path, {"id", "language"})
            self._begin_code(item, code or "")
        elif key == "codeExecutionResult":
            self._end_code(item, path)
        elif key == "toolCall":
            self._begin_tool(item, path)
        elif not self.waiting:
            self.waiting.append(_Step(_tool_name(item, path)))
        self.waiting[-1].parts.append(part)

    def flush(self) -> None:
        for step in self.waiting:
            state = {"parts": step.parts}
            self._reply.step(step.tool, state, input=step.input, output=step.output, is_error=step.is_error)
        self.waiting, self._without_result = [], {}

    def _begin_code(self, item: Json, code: str) -> None:
        step = _Step(CODE_EXECUTION, {"code": code})
        self.waiting.append(step)
        self._without_result.setdefault(item.get("id"), deque()).append(step)

    def _end_code(self, item: Json, path: str) -> None:
        calls = self._without_result.get(item.get("id"))
        step = calls.popleft() if calls else _Step(CODE_EXECUTION)
        step.output = optional(item, "output", str, path, {"id", "outcome"}) or ""
        step.is_error = optional(item, "outcome", str, path, {"id", "output"}) not in (None, "OUTCOME_OK")
        if not step.input:
            self.waiting.append(step)

    def _begin_tool(self, item: Json, path: str) -> None:
        step = _Step(_tool_name(item, path), optional(item, "args", dict, path) or {})
        if step.tool == WEB_SEARCH:
            queries = read_queries(step.input, "queries", f"{path}.args")
            self.queries += queries
            step.input = search_input(queries)
        self.waiting.append(step)


def _tool_name(item: Json, path: str) -> str:
    kind = optional(item, "toolType", str, path, {"id"}) or "TOOL_TYPE_UNSPECIFIED"
    return WEB_SEARCH if kind.startswith("GOOGLE_SEARCH") else kind.lower()


def read_queries(node: Json, key: str, path: str) -> list[str]:
    return [query for query in optional(node, key, list, path) or () if query.strip()]


def search_input(queries: list[str]) -> Json:
    """Google runs several queries in one step. The first is also the `query` that every vendor's search has."""
    return {"query": queries[0], "queries": queries} if queries else {}
