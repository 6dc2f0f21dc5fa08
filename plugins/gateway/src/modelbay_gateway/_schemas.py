"""A client's JSON Schemas, which must not hold up the other clients however slow they are to check.

Python code gives way to the event loop every few milliseconds, so it only needs a thread and an end. A regular
expression does not give way, so one that may be slow is refused.
"""

import asyncio
import re
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from typing import Any

from pydantic_core import SchemaError, SchemaValidator, core_schema

from modelbay import InvalidRequestError, OutputSchema
from modelbay.wire import Json

from ._errors import ApiError, unsupported

MAX_DEPTH = 100
MAX_TOOL_VALUES = 50_000
MAX_OUTPUT_VALUES = 10_000
#: For all the patterns of one schema, with their repeats written out: `[a-z]{20}` counts 20.
MAX_PATTERN_SIZE = 3000

#: The CPU time for the check of one reply. An ordinary schema takes about a tenth of it.
_CHECK_SECONDS = 1.0
_CHECK_SECONDS_PER_CHAR = 30e-6
_QUEUE_SECONDS = 30.0
#: One step of a pattern: an escape, a class, a counted repeat, or any other character.
_STEP = re.compile(r"\\[pPxuU]\{\w*\}|\\.|\[\^?+(?:\\.|[^\[\]\\])++\]|\{(?P<counts>[\d,\s]++)\}|.", re.DOTALL)
#: The flag `i` is slow to compile, and `x` changes the syntax. JSON Schema has neither.
_FLAGS = re.compile(r"\(\?[a-zA-Z-]*[ix]")


class SchemaChecker:
    """Checks one client's schemas, and the replies to them, off the event loop and one at a time."""

    def __init__(self) -> None:
        self._executor = ThreadPoolExecutor(1, "modelbay-schema")
        self._output_class = _output_class(threading.Lock())

    async def read(self, response_format: Json, param: str) -> OutputSchema:
        """The `output` for a request.

        Raises:
            ApiError: The schema is over a limit, or has a pattern that may be slow. `param` names it.
            InvalidRequestError: It is no valid JSON Schema.
        """
        return await asyncio.wrap_future(self._executor.submit(self._read, response_format, param))

    def _read(self, response_format: Json, param: str) -> OutputSchema:
        _check_patterns(objects_within_limits(response_format, MAX_OUTPUT_VALUES, param), param)
        output = OutputSchema.of(response_format)
        output.check()
        return self._output_class(output.schema, output.name, output.strict)


def _output_class(lock: threading.Lock) -> type[OutputSchema]:
    """The class holds the lock, since an output's fields are data that is copied and saved."""

    class ClientOutput(OutputSchema, frozen=True):
        def check(self) -> None:
            """`SchemaChecker` has done so, and here it would run on the event loop."""

        def may_be_slow(self, text: str) -> bool:
            return True

        def parse(self, text: str, *, cpu_seconds: float | None = None) -> Any:
            if not lock.acquire(timeout=_QUEUE_SECONDS):
                raise InvalidRequestError("too many replies to this key wait to be checked. Use simpler schemas")
            try:
                return super().parse(text, cpu_seconds=_CHECK_SECONDS + len(text) * _CHECK_SECONDS_PER_CHAR)
            finally:
                lock.release()

    return ClientOutput


def objects_within_limits(node: Any, max_values: int, param: str) -> list[Json]:
    """All the objects in `node`. Raises `ApiError` if it has too many values, or is too deep for recursive code."""
    objects: list[Json] = []
    level, count = [node], 0
    for _ in range(MAX_DEPTH):
        objects += [item for item in level if type(item) is dict]
        containers = [item.values() if type(item) is dict else item for item in level if type(item) in (dict, list)]
        count += sum(map(len, containers))
        if count > max_values:
            raise ApiError(400, f"`{param}` has over {max_values:,} values", param=param)
        level = [value for container in containers for value in container]
        if not level:
            return objects
    raise ApiError(400, f"`{param}` is nested over {MAX_DEPTH} levels deep", param=param)


def _check_patterns(objects: list[Json], param: str) -> None:
    """Every object counts, and not only those in a schema's place, since a `$ref` can point at any."""
    if any(each.get("patternProperties") for each in objects):
        raise unsupported(param, "`patternProperties` may be slow to check; use `propertyNames` with a `pattern`")
    room = MAX_PATTERN_SIZE
    for pattern in {each["pattern"] for each in objects if type(each.get("pattern")) is str}:
        room -= len(pattern) if len(pattern) > MAX_PATTERN_SIZE else _written_out_size(pattern)
        if room < 0:
            advice = "use `maxLength` in place of a long repeat"
            raise unsupported(param, f"its patterns have over {MAX_PATTERN_SIZE:,} steps with their repeats; {advice}")
        if not _runs_in_linear_time(pattern):
            advice = "write it without lookarounds, backreferences, flags and nested classes, and with shorter repeats"
            raise unsupported(param, f"the pattern {pattern[:100]!r} is invalid or may be slow to check; {advice}")


def _written_out_size(pattern: str) -> int:
    """The steps of `pattern`, each counted as often as it is repeated. A match may run them all for each character."""
    size = last_size = 0
    group_starts: list[int] = []
    for step in _STEP.finditer(pattern):
        if step["counts"]:
            times = max([1, *map(int, re.findall(r"\d+", step["counts"]))])
            size += last_size * (times - 1)
            last_size *= times
            continue
        if step[0] == "(":
            group_starts.append(size)
        size += 1
        if step[0] == ")" and group_starts:
            last_size = size - group_starts.pop()
        elif step[0] in ("?", "*", "+"):
            last_size += 1
        else:
            last_size = 1
    return size


@lru_cache(maxsize=1024)
def _runs_in_linear_time(pattern: str) -> bool:
    """Whether `_written_out_size` can read it, and pydantic's engine takes it. modelbay gives the rest to `re`."""
    if _FLAGS.search(pattern) or any(step[0] == "[" for step in _STEP.finditer(pattern)):
        return False
    try:
        SchemaValidator(core_schema.str_schema(pattern=pattern))
    except SchemaError:
        return False
    return True
