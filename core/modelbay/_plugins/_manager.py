"""The one pluggy manager of a catalog's plugins, and a typed front for their hooks."""

from __future__ import annotations

import inspect
import traceback
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any, TypeVar

import pluggy

from modelbay._installed import InstalledPlugin
from modelbay._values import ModelbayError, UsageError, suggestion
from modelbay.secrets import redact, secrets_in

from . import _hookspecs

if TYPE_CHECKING:
    from pydantic import BaseModel

T = TypeVar("T")


class PluginError(ModelbayError):
    """A plugin is missing, ambiguous or broken. Boot reports it as a problem of the catalog."""

    def __init__(self, cause: str, fix: str) -> None:
        super().__init__(f"{cause}. {fix}")
        self.cause = cause
        self.fix = fix


def describe(error: Exception, options: object) -> str:
    """A plugin's error in words, without any of the secrets in `options`."""
    is_for_users = isinstance(error, ValueError | UsageError)
    return _redacted(str(error) if is_for_users else f"{type(error).__name__}: {error}", options)


def _redacted(text: str, options: object) -> str:
    return redact(text, [value for secret in secrets_in(options) for value in secret.values_to_redact()])


class Plugin:
    """An imported plugin.

    Attributes:
        installed: Where it came from, or `None` for one that the program supplied.
        options: Its validated `opts`, once boot has got that far.
    """

    def __init__(self, name: str, namespace: object, installed: InstalledPlugin | None) -> None:
        self.name = name
        self.namespace = namespace
        self.installed = installed
        self.options: Any = None

    def __str__(self) -> str:
        return f"{self.name!r} from {self.installed or 'this program'}"

    def broken(self, what: str) -> PluginError:
        return PluginError(f"the plugin {self} {what}", "Repair or upgrade it, or take it out of the catalog.")

    def check_model(self, model: Any) -> type[BaseModel]:
        from pydantic import BaseModel

        if not (isinstance(model, type) and issubclass(model, BaseModel)):
            raise self.broken("must give its options as a pydantic model")
        return model


class _Implementations:
    """A plugin's marked functions, as pluggy is given them. The plugin's own object might not be hashable."""

    def __init__(self, plugin: Plugin) -> None:
        self.plugin = plugin


class Hooks:
    """Asks one plugin at a time, so that each gets its own `options`. Other plugins' hook wrappers run round it."""

    def __init__(self) -> None:
        self._manager = pluggy.PluginManager("modelbay")
        self._manager.add_hookspecs(_hookspecs)
        #: By the identity of the namespace, since one module may serve under several names.
        self._registered: dict[int, _Implementations] = {}

    def register(self, plugin: Plugin) -> None:
        if id(plugin.namespace) in self._registered:
            self._registered[id(plugin.namespace)].plugin = plugin
            return
        found = self._registered[id(plugin.namespace)] = _Implementations(plugin)
        for name in dir(plugin.namespace):
            marks = self._manager.parse_hookimpl_opts(plugin.namespace, name)
            if marks is not None:
                hook = marks.get("specname") or name
                setattr(found, name if hasattr(found, hook) else hook, getattr(plugin.namespace, name))
        try:
            self._manager.register(found, None if self._manager.has_plugin(plugin.name) else plugin.name)
        except pluggy.PluginValidationError as error:
            self.unregister(plugin)
            raise _misfit(error) from None
        if not self._manager.get_hookcallers(found):
            self.unregister(plugin)
            raise plugin.broken("implements no hook; mark each with @modelbay.hookimpl")

    def has(self, plugin: Plugin) -> bool:
        return id(plugin.namespace) in self._registered

    def unregister(self, plugin: Plugin) -> None:
        found = self._registered.pop(id(plugin.namespace), None)
        if found is not None and self._manager.is_registered(found):
            self._manager.unregister(found)

    def add_hookspecs(self, plugin: Plugin) -> None:
        """Add the hooks that `plugin` declares."""
        for spec in self.many(plugin, "modelbay_hookspecs", object):
            if not (inspect.isfunction(spec) and spec.__name__.startswith("modelbay_")):
                raise plugin.broken("must give functions whose names start with modelbay_ from modelbay_hookspecs")
            if spec.__name__ in self._declared():
                raise plugin.broken(f"declares the hook {spec.__name__}, which exists already")
            try:
                self._manager.add_hookspecs(SimpleNamespace(**{spec.__name__: _hookspecs.hookspec(spec)}))  # type: ignore[arg-type]
            except pluggy.PluginValidationError as error:
                raise _misfit(error) from None

    def refuse_unknown_hooks(self, plugin: Plugin) -> None:
        declared = self._declared()
        for hook in sorted(vars(self._manager.hook).keys() - declared):
            if any(not implementation.optionalhook for implementation in self._implementations(hook, plugin)):
                hint = suggestion(hook, declared).rstrip("?")
                raise plugin.broken(f"implements the unknown hook {hook!r}" + (hint and f" ({hint.lower()}?)"))

    def implementers(self, hook: str) -> list[Plugin]:
        """In the order of loading, but for those marked `tryfirst` or `trylast`."""
        places = {}
        for index, found in enumerate(self._registered.values()):
            for implementation in self._implementations(hook, found.plugin):
                if not _is_wrapper(implementation):
                    places[found.plugin] = not implementation.tryfirst, implementation.trylast, index
        return sorted(places, key=places.__getitem__)

    def call(self, hook: str, /, **arguments: object) -> list[Any]:
        """What the plugins return from `hook`, without any `None`. Each is given its own `options`."""
        if hook not in self._declared():
            raise ValueError(f"no plugin declares the hook {hook!r} in modelbay_hookspecs")
        return [result for plugin in self.implementers(hook) for result in self._results(plugin, hook, arguments)]

    def one(self, plugin: Plugin, hook: str, kind: type[T], **arguments: object) -> T | None:
        results = self._results(plugin, hook, arguments)
        if len(results) > 1 or (results and not isinstance(results[0], kind)):
            raise plugin.broken(f"must return one {kind.__name__} from {hook}, not {type(results[0]).__name__}")
        return results[0] if results else None

    def many(self, plugin: Plugin, hook: str, kind: type[T], **arguments: object) -> list[T]:
        """For a hook that may return one value or several."""
        values: list[Any] = []
        for result in self._results(plugin, hook, arguments):
            values += result if hasattr(type(result), "__iter__") else [result]
        for value in values:
            if not isinstance(value, kind):
                raise plugin.broken(f"must return {kind.__name__} objects from {hook}, not {type(value).__name__}")
        return values

    def _results(self, plugin: Plugin, hook: str, arguments: dict[str, object]) -> list[Any]:
        own = self._registered.get(id(plugin.namespace))
        implementations = getattr(self._manager.hook, hook).get_hookimpls()
        if not any(each.plugin is own and not _is_wrapper(each) for each in implementations):
            return []
        others = [each.plugin for each in implementations if each.plugin is not own and not _is_wrapper(each)]
        try:
            return list(self._manager.subset_hook_caller(hook, others)(options=plugin.options, **arguments))
        except PluginError:
            raise  # from another plugin, through `call`
        except Exception as error:
            culprit = _raiser(error, implementations) or plugin
            options = [found.plugin.options for found in self._registered.values()]
            detail = _redacted(f"{type(error).__name__}: {error}", options)
        raise culprit.broken(f"failed in {hook}: {detail}")

    def _declared(self) -> set[str]:
        return {name for name, caller in vars(self._manager.hook).items() if caller.has_spec()}

    def _implementations(self, hook: str, plugin: Plugin) -> list[pluggy.HookImpl]:
        own = self._registered.get(id(plugin.namespace))
        return [each for each in getattr(self._manager.hook, hook).get_hookimpls() if each.plugin is own]


def _is_wrapper(implementation: pluggy.HookImpl) -> bool:
    return implementation.wrapper or implementation.hookwrapper


def _misfit(error: Any) -> PluginError:
    plugin: Plugin = error.plugin.plugin
    return plugin.broken(f"has a hook that does not fit: {' '.join(str(error).split())}")


def _raiser(error: Exception, implementations: list[Any]) -> Plugin | None:
    """The plugin whose hook is innermost in the traceback. An error also passes through the wrappers round it."""
    owners = {getattr(each.function, "__code__", None): each.plugin.plugin for each in implementations}
    frames = [frame.f_code for frame, _ in traceback.walk_tb(error.__traceback__) if frame.f_code in owners]
    return owners[frames[-1]] if frames else None
