"""Structured output: the schema that is asked for, and the check of what came back."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from itertools import islice
from time import thread_time
from typing import Any, ClassVar, NamedTuple, Self, get_args

import msgspec
from msgspec.structs import force_setattr

from ._cache import cached
from ._errors import InvalidOutputError, InvalidRequestError
from ._text import printable
from ._value import Json, Unsaved, Value, convert, encode, snapshot

#: Characters of a reply that are checked in about a millisecond, by jsonschema and by pydantic's own rules.
_QUICK_FOR_SCHEMA = 1000
_QUICK_FOR_TYPE = 200_000
_MOST_FAULTS = 5
_OPENING_FENCE = re.compile(r"(`{3,}|~{3,})[ \t]*(?:json[c5]?)?", re.IGNORECASE)
#: What pydantic's messages may be filled with. The rest, such as a validator's own error, can quote the reply.
_SCHEMA_FACTS = {
    *("gt", "ge", "lt", "le", "multiple_of", "max_digits", "decimal_places", "whole_digits"),
    *("min_length", "max_length", "actual_length", "field_type", "pattern"),
    *("expected", "expected_schemes", "expected_version", "class", "class_name", "discriminator"),
}
_MOST_PATTERNS = 512
#: A pattern of ten characters can compile to 10 MB. The engine tells no size, but it takes about 4 ms for each MB.
_MOST_COMPILE_SECONDS = 0.25
_MOST_MESSAGE_CHARS = 500

#: Each pattern's compiled form, and the seconds that compiling it took.
_patterns: dict[str, tuple[Callable[[str], object], float]] = {}
#: The `thread_time` at which the validation in this context is stopped.
_deadline: ContextVar[float | None] = ContextVar("modelbay_validation_deadline", default=None)


class OutputSchema(Value, frozen=True):
    """The JSON Schema that the reply must fit.

    One made from a pydantic model gives instances of it. Only the schema is saved as JSON,
    so after a load it gives plain values.

    Attributes:
        source: Holds the Python type that it was made from.
    """

    unsaved_fields: ClassVar[tuple[str, ...]] = ("source",)

    schema: Json
    name: str = "output"
    strict: bool | None = None
    source: Unsaved | None = None

    def __post_init__(self) -> None:
        force_setattr(self, "schema", snapshot(self.schema, "an output schema"))

    def replace(self, **changes: Any) -> Self:
        """A copy with some fields changed. With a new `schema`, it gives plain values."""
        if "schema" in changes:
            changes.setdefault("source", None)
        return Value.replace(self, **changes)

    @classmethod
    def of(cls, wanted: object) -> OutputSchema:
        """From a JSON Schema, a chat-completions `response_format`, or any type that pydantic can validate."""
        if isinstance(wanted, OutputSchema):
            return wanted
        if isinstance(wanted, dict):
            return _from_dict(wanted)
        try:
            hash(wanted)
        except TypeError:
            raise InvalidRequestError(
                "`output` is a pydantic model, a JSON Schema, or a type such as list[City]"
            ) from None
        return _read_type(wanted).output

    def parse(self, text: str, *, cpu_seconds: float | None = None) -> Any:
        """The validated value.

        Args:
            text: The reply.
            cpu_seconds: A limit for the check against a JSON Schema. It is tested between subschemas, so it does not
                interrupt the match of one pattern.

        Raises:
            InvalidOutputError: It does not fit. The message names places and rules, and never quotes the reply.
            InvalidRequestError: The check went past `cpu_seconds`.
        """
        text = without_fence(text)
        faults: list[tuple[Iterable[str | int], str]]
        if self.source is not None:
            from pydantic import ValidationError

            try:
                return _read_type(self.source.held).adapter.validate_json(text)
            except ValidationError as error:
                faults = [(fault["loc"], _rule(fault)) for fault in error.errors()[:_MOST_FAULTS]]
        else:
            try:
                value = msgspec.json.decode(text)
                errors = islice(schema_checker(self.schema, "`output`").iter_errors(value), _MOST_FAULTS)
                with _cpu_limit(cpu_seconds):
                    faults = [(error.absolute_path, _schema_rule(error)) for error in errors]
            except (msgspec.DecodeError, RecursionError) as error:
                faults = [((), str(error))]
            if not faults:
                return value
        listed = "; ".join(f"{self._place(steps)}: {rule}" for steps, rule in faults)
        raise InvalidOutputError(printable(f"the reply does not fit the schema {self.name!r}: {listed}"))

    def _place(self, steps: Iterable[str | int]) -> str:
        """The path to a fault, with `*` for a key that the model made up."""
        schema = encode(self.schema)
        return ".".join(["$", *(str(s) if isinstance(s, int) or encode(s) in schema else "*" for s in steps)])

    def may_be_slow(self, text: str) -> bool:
        """Whether `parse` might take long enough to hold up the other calls on an event loop."""
        if self.source is None:
            return len(text) > _QUICK_FOR_SCHEMA
        return len(text) > _QUICK_FOR_TYPE or _read_type(self.source.held).runs_python

    def check(self) -> None:
        """Raise `InvalidRequestError` for a broken schema, before any tokens are spent on it."""
        if self.source is None:
            schema_checker(self.schema, "`output`")


def without_fence(text: str) -> str:
    """The content of a reply that is one Markdown code block and nothing else. Any other reply stays as it is."""
    stripped = text.strip()
    opening = _OPENING_FENCE.match(stripped)
    if opening is None or not stripped.endswith(opening[1]):
        return text
    return stripped[opening.end() : -len(opening[1])].strip()


def _rule(fault: Any) -> str:
    """Pydantic's message, unless it is made with something other than the schema's own limits."""
    from pydantic_core import core_schema

    kind: str = fault["type"]
    if kind == "json_invalid" or (
        kind in get_args(core_schema.ErrorType) and fault.get("ctx", {}).keys() <= _SCHEMA_FACTS
    ):
        return str(fault["msg"])
    return f"breaks the rule {kind!r}"


def _schema_rule(error: Any) -> str:
    # For a missing field, jsonschema's message has only that field's name.
    return str(error.message) if error.validator == "required" else f"breaks the rule {error.validator!r}"


def schema_checker(schema: Json, what: str) -> Any:
    """A jsonschema validator. `what` names the schema in the error for a broken one."""
    encoded = encode(schema)
    return cached(None, ("checker", encoded), lambda: _make_checker(msgspec.json.decode(encoded), what), len(encoded))


@contextmanager
def _cpu_limit(seconds: float | None) -> Iterator[None]:
    """Within the block, a validator raises `InvalidRequestError` once it has used this much CPU time."""
    token = _deadline.set(None if seconds is None else thread_time() + seconds)
    try:
        yield
    finally:
        _deadline.reset(token)


def _make_checker(schema: Json, what: str) -> Any:
    from jsonschema import Draft202012Validator, SchemaError, validators
    from referencing import Registry

    draft: Any = validators.validator_for(schema, default=Draft202012Validator)
    try:
        draft.check_schema(schema)
    except SchemaError as error:
        raise InvalidRequestError(f"{what} is no valid JSON Schema at {error.json_path}: {error.message}") from None
    _check_references(schema, what)
    # An empty registry keeps jsonschema from fetching anything.
    return _extended(draft)(schema, registry=Registry())


@cache
def _extended(draft: Any) -> Any:
    """A copy of a draft's validator class, with the time checked wherever it enters a subschema."""
    from jsonschema import validators

    extended = validators.extend(draft, {"pattern": _check_pattern})  # type: ignore[no-untyped-call]
    plain_evolve, plain_descend = extended.evolve, extended.descend

    def evolve(checker: Any, **changes: Any) -> Any:
        _check_deadline()
        schema = changes.get("schema", checker.schema)
        # At a `$schema`, as behind `"$ref": "#"`, jsonschema would go back to its own class.
        if isinstance(schema, dict) and "$schema" in schema:
            changes["schema"] = {key: value for key, value in schema.items() if key != "$schema"}
        return plain_evolve(checker, **changes)

    def descend(checker: Any, *args: Any, **kwargs: Any) -> Any:
        _check_deadline()
        errors = plain_descend(checker, *args, **kwargs)
        return errors if _deadline.get() is None else map(_shortened, errors)

    extended.evolve, extended.descend = evolve, descend
    return extended


def _check_deadline() -> None:
    deadline = _deadline.get()
    if deadline is not None and thread_time() > deadline:
        raise InvalidRequestError(
            "checking the reply against the schema takes too long. Use fewer unions inside unions, and fewer references"
        )


def _shortened(error: Any) -> Any:
    """Saves memory: a union's error holds those of all its branches, and each message quotes the whole value."""
    error.message, error.args, error.context = error.message[-_MOST_MESSAGE_CHARS:], (), []
    return error


def _check_pattern(_checker: object, pattern: str, value: object, _schema: Json) -> Iterator[Exception]:
    from jsonschema import ValidationError

    if isinstance(value, str) and not _matcher(pattern)(value):
        yield ValidationError(f"{value!r} does not match {pattern!r}")


def _matcher(pattern: str) -> Callable[[str], object]:
    known = _patterns.get(pattern)
    if known is None:
        kept_seconds = [seconds for _, seconds in _patterns.copy().values()]
        if len(kept_seconds) >= _MOST_PATTERNS or sum(kept_seconds) > _MOST_COMPILE_SECONDS:
            _patterns.clear()
        started = thread_time()
        known = _patterns[pattern] = _compile(pattern), thread_time() - started
    return known[0]


def _compile(pattern: str) -> Callable[[str], object]:
    """Python's own engine can take hours over a model's text, so it gets only what pydantic's cannot compile."""
    from pydantic_core import SchemaError, SchemaValidator, core_schema

    try:
        return SchemaValidator(core_schema.str_schema(pattern=pattern)).isinstance_python
    except SchemaError:
        return re.compile(pattern).search


def _check_references(schema: Json, what: str) -> None:
    from referencing import Registry
    from referencing.exceptions import Unresolvable
    from referencing.jsonschema import DRAFT202012

    root = DRAFT202012.create_resource(schema)
    pending = [(root, Registry().resolver_with_root(root))]
    while pending:
        resource, resolver = pending.pop()
        if isinstance(resource.contents, dict) and (reference := resource.contents.get("$ref")):
            try:
                resolver.lookup(reference)
            except Unresolvable:
                raise InvalidRequestError(f"{what} refers to {reference!r}; define it under $defs") from None
        pending += [(child, resolver.in_subresource(child)) for child in resource.subresources()]


class _NamedSchema(Value, frozen=True):
    schema: Json
    name: str = "output"
    description: str | None = None
    strict: bool | None = None


class _ResponseFormat(Value, frozen=True):
    type: str
    json_schema: _NamedSchema


def _from_dict(wanted: Json) -> OutputSchema:
    # Neither word is a type of JSON Schema, so the two forms cannot be confused.
    if wanted == {"type": "json_object"}:
        return OutputSchema({"type": "object"})
    if wanted.get("type") != "json_schema":
        return OutputSchema(wanted)
    named = convert(wanted, _ResponseFormat, "`output` is no valid response_format").json_schema
    described = {"description": named.description} if named.description else {}
    return OutputSchema({**described, **named.schema}, named.name, named.strict)


class _Type(NamedTuple):
    output: OutputSchema
    adapter: Any
    #: Whether it has validators of its own, which may take any time.
    runs_python: bool


def _read_type(wanted: Any) -> _Type:
    return cached(_class_in(wanted), ("output", wanted), lambda: _make_type(wanted))


def _class_in(wanted: Any) -> type | None:
    """The program's own class in a type such as `list[City]`, which is a new object each time it is written."""
    if isinstance(wanted, type):
        return None if wanted.__module__ == "builtins" else wanted
    return next(filter(None, map(_class_in, get_args(wanted))), None)


def _make_type(wanted: Any) -> _Type:
    from pydantic import PydanticUserError, TypeAdapter

    try:
        adapter = TypeAdapter(wanted)
        schema = adapter.json_schema()
    except PydanticUserError as error:
        raise InvalidRequestError(f"`output` is a pydantic model or a JSON Schema: {error.message}") from None
    name = re.sub(r"[^\w-]", "_", getattr(wanted, "__name__", "output"), flags=re.ASCII)[:64]
    core_schema = repr(adapter.core_schema)
    runs_python = "'type': 'function-" in core_schema or "'post_init'" in core_schema
    return _Type(OutputSchema(schema, name, source=Unsaved(wanted)), adapter, runs_python)
