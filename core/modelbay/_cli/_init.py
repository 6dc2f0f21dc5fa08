"""`modelbay init`."""

import json
import os
import re
import shlex
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from modelbay._installed import installed_providers
from modelbay._plugins import PluginLoader
from modelbay._values import UsageError
from modelbay.secrets import SecretResolver

from ._output import note, show

#: The providers that need no account, best first.
_KEYLESS = ("embedded", "local")


def init(path: Path, provider: str | None, target: str | None) -> None:
    """Write a catalog that works as it is, once the variables that it names are set."""
    if os.path.lexists(path):
        raise UsageError(f"{path} exists already, and is left as it is. Name another file with --catalog or --env.")
    provider = provider or _simplest_provider()
    loader = PluginLoader({})
    factory = loader.provider_factory(loader.load(provider, None, is_provider=True))
    variables = {key: _variable(provider, key) for key in _needed(factory.options)}
    known_target = target or factory.starter_target
    lines = [
        "# The names that the application may use. `modelbay check` validates this file.",
        "- name: fast",
        f"  provider: {_quoted(provider)}",
        f"  target: {_quoted(known_target or '${' + _variable(provider, 'model') + '}')}",
        *(["  opts:"] if variables else []),
        *(f'    {key}: "${{{variable}}}"' for key, variable in variables.items()),
    ]
    with path.open("x", encoding="utf-8") as file:
        file.write("\n".join(lines) + "\n")
    show(f"Wrote {path}, with `fast` on the provider {provider}.")
    wanted = [*variables.values(), *([] if known_target else [_variable(provider, "model")])]
    unset = [variable for variable in wanted if variable not in os.environ]
    if unset:
        note(f"set {' and '.join(unset)}.")
    note(f'try: modelbay ask fast "What is the capital of France?" --catalog {shlex.quote(str(path))}')


def _simplest_provider() -> str:
    installed = installed_providers()
    if not installed:
        raise UsageError("no provider is installed. Install one, such as modelbay-embedded, which needs no key.")
    names = [plugin.name for plugin in installed]
    namesakes = [plugin.name for plugin in installed if plugin.distribution.endswith(plugin.name)]
    return next(name for name in (*_KEYLESS, *namesakes, *names) if name in names)


def _needed(options: Any) -> list[str]:
    """The options to write: none if the provider works without any, else its required ones and `api_key`."""
    try:
        options.model_validate({}, context=SecretResolver(Path(), offline=True))
    except ValidationError:
        fields = options.model_fields.items()
        return [field.alias or name for name, field in fields if field.is_required() or name == "api_key"]
    return []


def _variable(provider: str, key: str) -> str:
    return re.sub(r"\W", "_", f"{provider}_{key}").upper()


def _quoted(text: str) -> str:
    return text if re.fullmatch(r"[A-Za-z][\w./-]*", text) else json.dumps(text, ensure_ascii=False)
