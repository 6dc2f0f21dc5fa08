"""Putting one mapping over another, and filling in a tenant. Every value keeps its line."""

from modelbay.secrets import Interpolated

from ._yaml import Map, rewritten

#: An entry that sets either of these inherits neither, since they are two ways to set the same thing.
_REASONING = ("reasoning_effort", "reasoning_budget")


def overlaid(base: Map, top: Map) -> Map:
    """Mappings merge key by key, `null` takes a value of `base` away, and anything else replaces it."""
    result: Map = Map().at(getattr(top, "line", 0))
    for key in base:
        result.take(base, key)
    for key, value in top.items():
        result.take(top, key)
        if isinstance(value, Map) and isinstance(base.get(key), Map):
            result[key] = overlaid(base[key], value)
        elif value is None and key in base:
            del result[key], result.lines[key]
    return result


def with_defaults(node: Map, defaults: Map) -> Map:
    """An entry's keys over `defaults`. As `overlaid`, but a price or a way to set reasoning is replaced whole."""
    if not defaults:
        return node
    defaults = defaults.without()  # a copy
    if node.get("price") is not None:
        defaults = defaults.without("price")
    settings = node.get("settings")
    if isinstance(settings, Map) and isinstance(defaults.get("settings"), Map):
        replaced = _REASONING if any(settings.get(key) is not None for key in _REASONING) else ()
        defaults["settings"] = defaults["settings"].without(*replaced)
    if isinstance(node.get("timeout"), Map) != isinstance(defaults.get("timeout"), Map):
        node, defaults = _with_timeout_as_mapping(node), _with_timeout_as_mapping(defaults)
    return overlaid(defaults, node)


def _with_timeout_as_mapping(node: Map) -> Map:
    if isinstance(node.get("timeout"), Map | None):
        return node
    line = node.lines["timeout"]
    changed = node.without()
    changed["timeout"] = Map(total=node["timeout"]).at(line)
    changed["timeout"].lines["total"] = line
    return changed


def for_tenant(node: Map, tenant: str) -> Map:
    """A copy of `node` with `{tenant}` filled in."""

    def fill_in(text: str) -> str:
        if "{tenant}" not in text:
            return text
        filled = retyped(text, text.replace("{tenant}", tenant))
        if isinstance(filled, Interpolated):
            filled.written = filled.written.replace("{tenant}", tenant)
        return filled

    filled: Map = rewritten(node, fill_in)
    return filled


def retyped(original: str, text: str) -> str:
    """`text` in the same subclass of `str` as `original`, with its attributes, such as its variables or folder."""
    if type(original) is str:
        return text
    changed = type(original)(text)
    vars(changed).update(vars(original))
    return changed
