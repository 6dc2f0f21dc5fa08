"""`modelbay schema`: JSON Schema for editors, made from the types that boot validates with."""

from typing import Any

import msgspec

from modelbay._catalog import KINDS, Entry, ProviderPermit
from modelbay._registry import Boot
from modelbay._values import Json

_VARIABLE = {"type": "string", "pattern": r"\$\{"}
_NULL = {"type": "null"}
_YES_OR_NO = {"enum": ["yes", "no", "on", "off"]}


def catalog_schema(boot: Boot) -> Json:
    """Both forms of a catalog, with the options of the providers and plugins that this one permits."""
    _, structs = msgspec.json.schema_components([Entry, ProviderPermit], schema_hook=lambda _: {"type": "object"})
    for keys in (structs["Entry"], structs["ProviderPermit"]):
        del keys["properties"]["node"]
        keys["required"].remove("node")
    definitions = {name: _as_yaml_has_it(schema, optional=False) for name, schema in structs.items()}
    permitted = boot.permitted
    providers = {
        name: _options(f"provider.{name}", factory.options, definitions)
        for name, factory in permitted.factories.items()
    }
    plugins = {
        name: _options(f"plugin.{name}", permitted.options_models.get(name), definitions) for name in permitted.plugins
    }
    routes = {name: _options(f"route.{name}", each.options, definitions) for name, each in boot.services.routes.items()}
    wrappers = {
        name: _options(f"wrapper.{name}", factory.options, definitions)
        for name, factory in boot.services.wrappers.items()
        if not factory.covers_every_call
    }
    entry, defaults = definitions["Entry"], definitions.pop("ProviderPermit")["properties"]
    wrap_item = {"anyOf": [_one_of(wrappers), _mapping(wrappers) | {"minProperties": 1, "maxProperties": 1}]}
    entry["properties"]["wrap"] = defaults["wrap"] = {"type": ["array", "null"], "items": wrap_item}
    entry["oneOf"] = [{"required": [kind]} for kind in KINDS]
    for key, choices in (("provider", providers), ("route", routes)):
        entry["properties"][key] = _one_of(choices)
        for name, options in choices.items():
            entry.setdefault("allOf", []).append(
                {
                    "if": {"properties": {key: {"const": name}}, "required": [key]},
                    "then": {"properties": {"opts": options}},
                }
            )
    models = {"type": "array", "items": {"$ref": "#/$defs/Entry"}, "minItems": 1}
    sections = {
        "version": {"const": 1},
        "extends": {"type": "string"},
        "providers": _permits(providers, defaults),
        "plugins": _permits(plugins, {}),
    }
    needed = {"anyOf": [{"required": ["models"]}, {"required": ["extends"]}], "patternProperties": {"^x-": {}}}
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "modelbay catalog",
        "if": {"type": "array"},
        "then": models,
        "else": _mapping({**sections, "models": models}) | needed,
        "$defs": definitions,
    }


def _mapping(properties: Json) -> Json:
    return {"type": "object", "properties": properties, "additionalProperties": False}


def _one_of(names: Json) -> Json:
    return {"anyOf": [{"enum": sorted(names)}, _VARIABLE]}


def _permits(options: dict[str, Json], defaults: Json) -> Json:
    """A mapping by name, or a list of names and such mappings."""
    permits = {
        name: _mapping({**defaults, "from": {"type": "string"}, "opts": opts}) | {"type": ["object", "null"]}
        for name, opts in options.items()
    }
    item = {
        "if": {"type": "string"},
        "then": _one_of(options),
        "else": _mapping(permits),
    }
    return _mapping(permits) | {"type": ["object", "array", "null"], "items": item}


def _options(name: str, model: Any, definitions: Json) -> Json:
    """Add a plugin's pydantic model to `definitions`, and refer to it."""
    schema = model.model_json_schema(ref_template=f"#/$defs/{name}.{{model}}") if model else _mapping({})
    nested = {f"{name}.{key}": value for key, value in schema.pop("$defs", {}).items()}
    for key, value in {name: schema, **nested}.items():
        definitions[key] = _as_yaml_has_it(value, optional=True)
    return {"anyOf": [{"$ref": f"#/$defs/{name}"}, _NULL]}


def _as_yaml_has_it(schema: Any, *, optional: bool) -> Any:
    """`schema` with what the catalog's reader allows on top: variables, null, and numbers where text is wanted.

    Args:
        optional: Require no key, since an entry's options are completed by its provider's.
    """
    if not isinstance(schema, dict):
        return schema
    schema = dict(schema)
    for key in ("items", "additionalProperties"):
        if key in schema:
            schema[key] = _as_yaml_has_it(schema[key], optional=optional)
    if "anyOf" in schema:
        schema["anyOf"] = [_as_yaml_has_it(option, optional=optional) for option in schema["anyOf"]]
    if "properties" in schema:
        schema["additionalProperties"] = False
        required = () if optional else schema.get("required", ())
        schema["required"] = list(required)
        schema["properties"] = {
            key: _either(_as_yaml_has_it(value, optional=optional), *() if key in required else [_NULL])
            for key, value in schema["properties"].items()
        }
    kind = schema.get("type")
    if kind == "boolean":
        return _either(schema, _VARIABLE, _YES_OR_NO)
    if kind in ("integer", "number") or schema.keys() & {"enum", "const", "pattern", "format"}:
        return _either(schema, _VARIABLE)
    return schema | {"type": ["string", "number", "boolean"]} if kind == "string" else schema


def _either(schema: Json, *others: Json) -> Json:
    """A schema that allows `schema` or any of `others`. The description stays outermost, where editors look."""
    about = {key: schema[key] for key in ("description", "default") if key in schema}
    rest = {key: value for key, value in schema.items() if key not in (*about, "title")}
    options = rest["anyOf"] if rest.keys() == {"anyOf"} else [rest]
    return about | {"anyOf": [*options, *(other for other in others if other not in options)]}
