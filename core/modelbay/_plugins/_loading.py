"""Importing one permitted plugin, and a typed front for its hooks."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, TypeVar

import pluggy

from modelbay._calls import LimitStore, Observer
from modelbay._installed import PLUGINS, PROVIDERS, InstalledPlugin, canonical, scan
from modelbay._values import ModelbayError, suggestion
from modelbay.secrets import SecretStore, redact, secrets_in

from . import _hookspecs
from ._factory import ProviderFactory

if TYPE_CHECKING:
    from pydantic import BaseModel

T = TypeVar("T")

_HOOK_NAMES = tuple(name for name in vars(_hookspecs) if name.startswith("modelbay_"))


class PluginError(ModelbayError):
    """A plugin is missing, ambiguous or broken. Boot reports it as a problem of the catalog."""

    def __init__(self, cause: str, fix: str) -> None:
        super().__init__(f"{cause}. {fix}")
        self.cause = cause
        self.fix = fix


class Plugin:
    """A loaded plugin. It has a pluggy manager to itself, so a failure names it and leaves none of its hooks behind.

    Attributes:
        installed: Where it came from, or `None` for one that the program supplied.
    """

    def __init__(self, name: str, namespace: object, installed: InstalledPlugin | None) -> None:
        self.name = name
        self.namespace = namespace
        self.installed = installed
        self._manager = pluggy.PluginManager("modelbay")
        self._manager.add_hookspecs(_hookspecs)
        try:
            self._manager.register(namespace, name)
            hooks = [caller.name for caller in self._manager.get_hookcallers(namespace) or ()]
            if unknown := sorted(set(hooks).difference(_HOOK_NAMES)):
                self._check_pending(unknown[0])
        except pluggy.PluginValidationError as error:
            raise self._broken(f"has a hook that does not fit: {' '.join(str(error).split())}") from None
        self.has_secret_store = "modelbay_secret_store" in hooks
        if not hooks:
            raise self._broken("implements no hook; mark each with @modelbay.hookimpl")

    def __str__(self) -> str:
        return f"{self.name!r} from {self.installed or 'this program'}"

    def provider_factory(self) -> ProviderFactory[Any]:
        factory = self._result("modelbay_provider_factory", ProviderFactory, provider=self.name)
        if factory is None:
            raise self._broken("gives no factory from modelbay_provider_factory")
        self._check_model(factory.options)
        return factory

    def response_shapes(self, provider: str) -> list[Any]:
        shapes = self._results("modelbay_response_shapes", provider=provider)
        try:
            shapes = [shape for result in shapes for shape in result]
            if all(isinstance(shape, type) and shape.name and shape.version for shape in shapes):  # type: ignore[attr-defined]
                return shapes
        except (TypeError, AttributeError):
            pass
        raise self._broken("must give ResponseShape classes, each with a name and a version")

    def options_model(self) -> type[BaseModel] | None:
        model = self._result("modelbay_plugin_options", type)
        return model and self._check_model(model)

    def secret_store(self, options: object) -> SecretStore | None:
        return self._result("modelbay_secret_store", SecretStore, options=options)  # type: ignore[type-abstract]

    def observer(self, options: object) -> Observer | None:
        return self._result("modelbay_observer", Observer, options=options)

    def limit_store(self, options: object) -> LimitStore | None:
        return self._result("modelbay_limit_store", LimitStore, options=options)  # type: ignore[type-abstract]

    def _result(self, hook: str, kind: type[T], **arguments: object) -> T | None:
        results = self._results(hook, **arguments)
        if len(results) > 1 or (results and not isinstance(results[0], kind)):
            raise self._broken(f"must return one {kind.__name__} from {hook}, not {type(results[0]).__name__}")
        return results[0] if results else None

    def _results(self, hook: str, **arguments: object) -> list[Any]:
        try:
            return list(getattr(self._manager.hook, hook)(**arguments))
        except Exception as error:
            values = [value for secret in secrets_in(arguments) for value in secret.values_to_redact()]
            detail = redact(f"{type(error).__name__}: {error}", values)
        raise self._broken(f"failed in {hook}: {detail}")

    def _check_model(self, model: Any) -> type[BaseModel]:
        from pydantic import BaseModel

        if not (isinstance(model, type) and issubclass(model, BaseModel)):
            raise self._broken("must give its options as a pydantic model")
        return model

    def _check_pending(self, hook: str) -> None:
        try:
            self._manager.check_pending()
        except pluggy.PluginValidationError:
            hint = suggestion(hook, _HOOK_NAMES).rstrip("?")
            raise self._broken(f"implements the unknown hook {hook!r}" + (hint and f" ({hint.lower()}?)")) from None

    def _broken(self, what: str) -> PluginError:
        return PluginError(f"the plugin {self} {what}", "Repair or upgrade it, or take it out of the catalog.")


class PluginLoader:
    """Imports the plugins that it is asked for, and no others. `supplied` stands in for installed ones by name."""

    def __init__(self, supplied: Mapping[str, object]) -> None:
        self._supplied = supplied
        self._installed = scan()

    def load(self, name: str, pin: str | None, *, is_provider: bool) -> Plugin:
        if name in self._supplied:
            return Plugin(name, self._supplied[name], None)
        installed = self._choose(name, pin, is_provider)
        try:
            namespace = installed.entry_point.load()
        except (Exception, SystemExit) as error:
            cause = f"the plugin {name!r} from {installed} failed to import: {type(error).__name__}: {error}"
            raise PluginError(cause, "Repair or reinstall it, or take it out of the catalog.") from None
        return Plugin(name, namespace, installed)

    def _choose(self, name: str, pin: str | None, is_provider: bool) -> InstalledPlugin:
        kind, group, other = ("provider", PROVIDERS, PLUGINS) if is_provider else ("plugin", PLUGINS, PROVIDERS)
        claims = self._installed[group].get(name)
        if not claims:
            known = sorted({*self._installed[group], *self._supplied})
            fix = suggestion(name, known) or f"Install its distribution. Installed: {', '.join(known) or 'none'}."
            if name in self._installed[other]:
                fix = f"It belongs under `{'plugins' if is_provider else 'providers'}`."
            raise PluginError(f"no {kind} named {name!r} is installed", fix)
        listed = " and ".join(map(str, claims))
        if pin is not None:
            claims = _pinned(claims, pin)
        if not claims:
            raise PluginError(
                f"the {kind} {name!r} must come from {pin}, but comes from {listed}", "Install that, or change `from`."
            )
        if len(claims) > 1:
            raise PluginError(
                f"the {kind} {name!r} is claimed by {listed}", "Choose one with `from`, or uninstall the other."
            )
        return claims[0]


def _pinned(claims: list[InstalledPlugin], pin: str) -> list[InstalledPlugin]:
    from packaging.requirements import InvalidRequirement, Requirement

    try:
        wanted = Requirement(pin)
    except InvalidRequirement:
        wanted = None
    if wanted is None or wanted.url or wanted.marker:
        raise PluginError(
            "`from` is no distribution name with optional versions", "Write one such as modelbay-acme>=1.2."
        )
    return [
        claim
        for claim in claims
        if canonical(claim.distribution) == canonical(wanted.name)
        and (not wanted.specifier or wanted.specifier.contains(claim.version, prereleases=True))
    ]
