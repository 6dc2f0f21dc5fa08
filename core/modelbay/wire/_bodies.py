"""Helpers for writing requests."""

from collections.abc import Mapping
from urllib.parse import quote

from modelbay.llm import CapabilityError, Json, Settings

#: A model that lacks one of these cannot answer as asked. The cache settings change only the price.
_BINDING_SETTINGS = tuple(name for name in Settings.__struct_fields__ if name not in ("cache", "cache_key", "extra"))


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
    fields = {}
    for name in _BINDING_SETTINGS:
        if (value := getattr(settings, name)) is not None:
            if name not in names:
                raise CapabilityError(f"this API has no `{name}` setting; leave it out, or use another model")
            if vendor_name := names[name]:
                fields[vendor_name] = value
    return fields
