"""From located YAML data to typed values, reporting every mistake with its line."""

from __future__ import annotations

import re
from collections.abc import Iterable
from functools import cache
from typing import TYPE_CHECKING, Any, TypeVar, get_args

import msgspec

from modelbay._calls import Seconds
from modelbay._values import CatalogError, ModelbayError, Problem, Settings, suggestion

from ._variables import waits_on_a_variable
from ._yaml import List, Located, Map, Place, key_name, line_of, plain, problem_at

if TYPE_CHECKING:
    from pydantic import BaseModel

StructT = TypeVar("StructT", bound=msgspec.Struct)
ModelT = TypeVar("ModelT", bound="BaseModel")

_YES_OR_NO = {"yes": True, "on": True, "no": False, "off": False}
_PLAIN_WORDS = {"str": "text", "int": "a whole number", "float": "a number", "bool": "true or false"}
_PLAIN_WORDS |= {"array": "a list", "object": "a mapping", "null": "nothing"}
#: Keys that people who come from other tools put on an entry, each with its fix.
_HABITS = {
    "model": "Write `target`.",
    **dict.fromkeys(("base_url", "api_key", "api_version", "headers"), "Move it under `opts`."),
    **dict.fromkeys(Settings.__struct_fields__, "Move it under `settings`."),
}
_INVALID = object()


class Checker:
    """Collects the problems of one file and its bases.

    Attributes:
        unknown_keys: How many it has reported so far.
    """

    def __init__(self, file: str, problems: list[Problem]) -> None:
        self.file = file
        self.problems = problems
        self.unknown_keys = 0

    def report(self, line: int | None, cause: str, fix: str = "") -> None:
        self.problems.append(self.problem(line, cause, fix))

    def problem(self, line: int | None, cause: str, fix: str = "") -> Problem:
        return problem_at(line, self.file, cause, fix)

    def place(self, line: int) -> str:
        """Such as `base.yaml:12`."""
        problem = self.problem(line, "")
        return f"{problem.file}:{problem.line}" if problem.line else str(problem.file)

    def unknown_key(self, line: int, key: str, known: Iterable[str], where: str = "") -> None:
        """Report `key`, with the best fix that `known`, the valid keys, suggests."""
        self.unknown_keys += 1
        known = list(known)
        habit = _HABITS.get(key) if "target" in known else None
        fix = habit or suggestion(key, known) or (f"The keys here are: {', '.join(known)}." if known else "Remove it.")
        name = key_name(key)
        if key.replace(" ", "_") in known:
            name = key
        elif name != key[:40]:
            fix = f"Write `{name}: value`, with a colon and a space."
        self.report(line, f"unknown key {name!r}{where and f' in {where}'}", fix)

    def struct(self, kind: type[StructT], node: Map, where: str = "", /, **given: object) -> StructT | None:
        """Convert `node` to the struct `kind`, reporting each key that is unknown, wrong or missing.

        Args:
            where: The path of `node`, for messages.
            given: Values for fields that do not come from the file.

        Returns:
            The struct without the wrong keys, or `None` if a required key is missing or wrong.
        """
        fields = _fields(kind, *given)
        values = dict(given)
        for key, value in node.items():
            if key not in fields:
                self.unknown_key(node.lines[key], key, fields, where)
            elif value is not None:
                value = self._field(fields[key].type, node, key, f"{where}.{key}" if where else key)
                if value is not _INVALID:
                    values[fields[key].name] = value
        missing = [key for key, field in fields.items() if field.required and field.name not in values]
        for key in missing:
            if node.get(key) is None and not suggestion(key, node.keys() - fields.keys()):
                self.report(node.line, f"`{key}` is missing{where and f' from {where}'}", "Add it.")
        try:
            return None if missing else kind(**values)
        except ModelbayError as error:
            self.report(node.line, f"{where}: {error}")
            return None

    def _field(self, kind: Any, node: Map, key: str, where: str) -> Any:
        """The value at `key` as the type `kind`, or `_INVALID` once that has been reported."""
        value = node[key]
        if type(value) is kind or (type(value) is str and kind == str | None):
            return value
        options = get_args(kind) or (kind,)
        if isinstance(value, Map):
            if Map in options:
                return value
            for option in options:
                if isinstance(option, type) and issubclass(option, msgspec.Struct):
                    return self.struct(option, value, where) or _INVALID
        if bool in options and isinstance(value, str):
            value = _YES_OR_NO.get(value.lower(), value)
        problem = "Expected `object`"
        # The second try is for a number or boolean where text is wanted. The message is that of the first.
        for candidate in () if Map in options else (value, _as_written(node, key)):
            try:
                return msgspec.convert(plain(candidate), kind, strict=False)
            except msgspec.ValidationError as error:
                problem = str(error) if candidate is value else problem
        if not waits_on_a_variable(value):
            self.report(node.lines[key], f"`{where}` is wrong: {_in_plain_words(problem)}", _fix_for(options))
        return _INVALID

    def model(
        self, kind: type[ModelT], node: Map, context: object, where: str, *, keys_only: bool = False
    ) -> ModelT | None:
        """Validate `node` with a plugin's own pydantic model, or report why not. No message shows a value.

        Args:
            context: Goes to the model's validators, which read secrets through it.
            keys_only: Report unknown keys and nothing else.
        """
        from pydantic import ValidationError

        data = node
        while True:
            try:
                return kind.model_validate(data, context=context, extra="forbid")
            except ValidationError as error:
                faults = error.errors(include_url=False)
            except Exception as error:
                self.report(
                    node.line,
                    f"{where} could not be checked: {kind.__name__} raised {type(error).__name__}",
                    "Repair the plugin.",
                )
                return None
            # Where text is wanted and the file has a number or boolean, try again with its spelling.
            before = data
            for fault in faults:
                if fault["type"] in ("string_type", "path_type", "literal_error", "enum"):
                    data = _with_text_at(data, fault["loc"])
            if data is before:
                break
        for fault in faults:
            if fault["type"] == "extra_forbidden" or not keys_only:
                self._report_fault(kind, node, fault, where)
        return None

    def _report_fault(self, kind: type[BaseModel], node: Map, fault: Any, where: str) -> None:
        place = fault["loc"]
        line, path = line_of(node, place), ".".join(key_name(str(step)) for step in place)
        if fault["type"] == "extra_forbidden":
            self.unknown_key(line, place[-1], _keys_at(kind, place[:-1]), where)
        elif fault["type"] == "missing":
            if not suggestion(path, node.keys() - kind.model_fields.keys()):
                self.report(line, f"`{path}` is missing from {where}", "Add it.")
        elif not waits_on_a_variable(fault["input"]):
            message = fault["msg"].removeprefix("Value error, ")
            fix = "Write each key with a colon and a space." if place and ":" in str(place[-1]) else ""
            self.report(line, f"`{path}` in {where}: {message}" if path else f"{where}: {message}", fix)


def catalog_error(problems: list[Problem]) -> CatalogError:
    """Each problem once, file by file, in the order of their lines."""
    files = {file: index for index, file in enumerate(dict.fromkeys(problem.file for problem in problems))}
    return CatalogError(sorted(dict.fromkeys(problems), key=lambda problem: (files[problem.file], problem.line or 0)))


@cache
def _fields(kind: type[msgspec.Struct], *omitted: str) -> dict[str, msgspec.structs.FieldInfo]:
    return {field.encode_name: field for field in msgspec.structs.fields(kind) if field.name not in omitted}


def _keys_at(kind: Any, place: Place) -> list[str]:
    """The keys of the nested pydantic model at `place`."""
    for step in place:
        pending = [kind.model_fields[step].annotation] if step in kind.model_fields else []
        while pending:
            annotation = pending.pop()
            if hasattr(annotation, "model_fields"):
                kind = annotation
                break
            pending += get_args(annotation)
    return [field.alias or name for name, field in kind.model_fields.items()]


def _as_written(node: Any, key: str | int) -> Any:
    """The value at `key` with its numbers and booleans as they were spelt, for a field that wants text."""
    value = node[key]
    if isinstance(value, List):
        return [value.written.get(index, item) for index, item in enumerate(value)]
    return node.written.get(key, value)


def _with_text_at(node: Any, place: Place) -> Any:
    """`node`, or if a number or boolean stands at `place`, a copy that has its spelling there."""
    if not (place and isinstance(node, Located) and place[0] in node.lines):
        return node
    key, value = place[0], node[place[0]]  # type: ignore[index]
    changed = node.written.get(key) or _with_text_at(value, place[1:])
    if changed is value:
        return node
    copy = type(node)(node)  # type: ignore[call-arg]
    copy.__dict__.update(node.__dict__)
    copy[key] = changed  # type: ignore[index]
    return copy


def _in_plain_words(problem: str) -> str:
    problem = problem.replace(" | null", "").replace(
        "Invalid RFC3339 encoded date", "Expected a date such as 2030-01-31"
    )
    problem = re.sub(r"`([a-z| ]+)`", lambda m: " or ".join(_PLAIN_WORDS.get(w, w) for w in m[1].split(" | ")), problem)
    return problem[0].lower() + problem[1:200]


def _fix_for(options: tuple[Any, ...]) -> str:
    choices = [choice for option in options for choice in get_args(option) if isinstance(choice, str)]
    return f"Use one of: {', '.join(choices)}." if choices else "Write the seconds alone." if Seconds in options else ""
