"""Helpers for writing requests."""

from collections.abc import Mapping, Set
from operator import attrgetter
from urllib.parse import quote

from modelbay._values import CapabilityError, InvalidRequestError, Json, Settings

#: A model that lacks one of these cannot answer as asked. The cache settings change only the price.
_BINDING_SETTINGS = tuple(name for name in Settings.__struct_fields__ if name not in ("cache", "cache_key", "extra"))
_values_of = attrgetter(*_BINDING_SETTINGS)


def with_fields(body: Json, fields: Json, additive: Set[str]) -> Json:
    """A deep merge that changes neither argument, and in which the lists named by `additive` add up."""
    result = dict(body)
    for key, value in fields.items():
        own = body.get(key)
        if key in additive and own:
            if not isinstance(value, list):
                raise InvalidRequestError(f"`{key}` in `extra` is a list, which is added to the request's own")
            value = [*own, *(added for added in value if added not in own)]
        elif isinstance(own, dict) and isinstance(value, dict):
            value = with_fields(own, value, additive)
        elif isinstance(own, dict) and not additive.isdisjoint(own):
            raise InvalidRequestError(f"`{key}` in `extra` is a mapping, which is merged into the request's own")
        result[key] = value
    return result


def path_segment(name: str, safe: str = "") -> str:
    """`name` as one segment of a URL's path, which it cannot break out of."""
    if not name.strip("."):
        raise ValueError(f"{name!r} cannot be part of a URL")
    return quote(name, safe=safe)


def translate_settings(settings: Settings, names: Mapping[str, str | None]) -> Json:
    """The settings that are set, under the vendor's `names`. Map those that you translate yourself to `None`.

    Raises:
        CapabilityError: A setting is set that `names` does not list.
    """
    fields: Json = {}
    values = _values_of(settings)
    if values.count(None) == len(values):
        return fields
    for name, value in zip(_BINDING_SETTINGS, values, strict=True):
        if value is None:
            continue
        if name not in names:
            raise CapabilityError(f"this API has no `{name}` setting; leave it out, or use another model")
        vendor_name = names[name]
        if vendor_name:
            fields[vendor_name] = value
    return fields
