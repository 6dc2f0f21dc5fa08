"""Makes the catalog ADK's only source of models by name.

Registering with ADK would restrict nothing: its own patterns come first, and `class:name` skips patterns altogether.
So the two functions that every name passes through are replaced.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import lru_cache, partial
from importlib import import_module
from typing import TYPE_CHECKING, Any, Self

from google.adk import __version__ as adk_version
from google.adk.agents import LlmAgent
from google.adk.models import LLMRegistry
from google.adk.utils.model_name_utils import is_gemini_model

from modelbay._calls import BaseLlm
from modelbay._values import ModelbayError, UnknownModelError, UsageError

from ._model import CatalogLlm

if TYPE_CHECKING:
    from modelbay._registry import LlmRegistry

#: Stands in for ADK's default, which a prefix such as `gemini-*` would otherwise let through.
_NO_MODEL = "(no model)"
#: Names that `install` must close, one for each way in which ADK finds a model: by a pattern, by a class prefix,
#: by a LiteLLM pattern and by LiteLLM's own list. The last matches none of them.
_PROBES = ("gemini-3.8-flash", "gemini:anything", "openai/gpt-4o", "cerebras/anything", "modelbay gate check")
_REPLACED = (
    (LLMRegistry, "resolve"),
    (LLMRegistry, "new_llm"),
    (LlmAgent, "_default_model"),
    (LlmAgent, "_default_live_model"),
)
#: These refuse any name but a Gemini's. For a catalog model, its own capabilities decide instead.
_BUILT_IN_TOOLS = ("google.adk.tools.google_search_tool", "google.adk.code_executors.built_in_code_executor")


class GateError(ModelbayError):
    """This version of ADK finds models in a way that `install` does not control."""

    def __init__(self, cause: str) -> None:
        super().__init__(
            f"the catalog cannot be enforced on google-adk {adk_version}: {cause}. "
            "Use a version of google-adk that this release of modelbay supports"
        )


class _NotInCatalogError(UnknownModelError, ValueError):
    """ADK's own callers expect a `ValueError` for an unknown name."""


class Installation:
    """What `install` did. `undo` reverses it, and so does the end of a `with` block."""

    def __init__(self, registry: LlmRegistry) -> None:
        missing = [f"{owner.__name__}.{name}" for owner, name in _REPLACED if name not in vars(owner)]
        if missing:
            raise GateError(f"it has no {' or '.join(missing)}")
        self._registry = registry
        self._saved: list[tuple[object, str, object]] = [(owner, name, vars(owner)[name]) for owner, name in _REPLACED]
        self._tool_modules = [
            module for module in map(import_module, _BUILT_IN_TOOLS) if "is_gemini_model" in vars(module)
        ]
        self._saved += [(module, "is_gemini_model", module.is_gemini_model) for module in self._tool_modules]
        self._real_names: set[str] = set()

        class NamedLlm(CatalogLlm):
            """Parts of ADK resolve a class, and then call it with a name."""

            def __init__(llm, model: str) -> None:  # noqa: N805
                super().__init__(self._get(model))
                self._real_names.add(llm.model)

            def _model_named(llm, name: str) -> BaseLlm:  # noqa: N805
                return self._get(name)

        # ADK calls `resolve.cache_clear()` on each registration, so the replacement needs that method too.
        @lru_cache(maxsize=32)
        def resolve(model: str) -> type[CatalogLlm]:
            self._get(model)
            return NamedLlm

        self._class = NamedLlm
        self._resolve = resolve

    def undo(self) -> None:
        """Give ADK back the resolver and default models that it had before. A second call does nothing.

        Raises:
            UsageError: A later `install` has not been undone.
        """
        if not self._saved:
            return
        if LLMRegistry.resolve is not self._resolve:
            raise UsageError("a later `install` is still in force; undo that one first")
        for owner, name, value in self._saved:
            setattr(owner, name, value)
        self._saved = []
        LLMRegistry.resolve.cache_clear()  # classes may have been registered in the meantime

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.undo()

    def _get(self, name: str) -> BaseLlm:
        if name == _NO_MODEL:
            raise _NotInCatalogError(
                name, "An agent names no model, nor does any above it. Give it one, or pass `default` to install()."
            )
        if name not in self._registry:
            raise _NotInCatalogError(name, f"ADK resolves only the catalog's names. {self._registry.hint(name)}")
        return self._registry.get(name)

    def _apply(self, default: str, default_live: str) -> None:
        LLMRegistry.resolve = staticmethod(self._resolve)  # type: ignore[assignment]
        LLMRegistry.new_llm = staticmethod(self._class)  # type: ignore[method-assign]
        LlmAgent.set_default_model(default)
        LlmAgent.set_default_live_model(default_live)
        for module in self._tool_modules:
            vars(module)["is_gemini_model"] = self._takes_built_in_tools

    def _takes_built_in_tools(self, name: str | None) -> bool:
        return name is not None and (is_gemini_model(name) or name in self._real_names or name in self._registry)

    def _verify(self) -> None:
        """Ask ADK for names outside the catalog, and raise `GateError` if it finds a model by itself."""
        for what, ask in self._probes():
            try:
                found = ask()
            except _NotInCatalogError:
                continue
            except Exception as error:
                raise GateError(f"{what} failed outside the catalog, with {type(error).__name__}") from error
            if found is not self._class and not isinstance(found, self._class):
                raise GateError(f"{what} gave {getattr(found, '__name__', type(found).__name__)}")

    def _probes(self) -> Iterator[tuple[str, Callable[[], Any]]]:
        # A probe that the catalog covers would leave a model in the registry that nobody asked for.
        names = [name for name in _PROBES if name not in self._registry]
        for name in names:
            yield f"resolving {name!r}", partial(LLMRegistry.resolve, name)
            yield f"building {name!r}", partial(LLMRegistry.new_llm, name)
        for name in ("", *names):
            for attribute in ("canonical_model", "canonical_live_model"):
                what = f"the {attribute} of an agent with {repr(name) if name else 'no model'}"
                yield what, partial(_model_of_agent, name, attribute)


def _model_of_agent(name: str, attribute: str) -> object:
    return getattr(LlmAgent(name="probe", model=name), attribute)


def install(registry: LlmRegistry, *, default: str | None = None, default_live: str | None = None) -> Installation:
    """Make ADK, in this whole process, resolve model names through `registry` and nowhere else.

    Call it before any agent runs, since an agent keeps the model that it has resolved.

    Args:
        registry: What `modelbay.load` returned.
        default: The model of agents that name none. Without it, they fail.
        default_live: Their model in live sessions, if that is another.

    Returns:
        A context manager, whose `undo` restores ADK.

    Raises:
        GateError: A name outside the catalog would still resolve. ADK is then left as it was.
        UnknownModelError: A default is not in the catalog.
        UsageError: `default_live` is given without `default`.
    """
    if default_live is not None and default is None:
        raise UsageError("`default_live` needs `default` too, since ADK resolves both for every run")
    for name in (default, default_live):
        if name is not None:
            registry.get(name)
    installation = Installation(registry)
    try:
        installation._apply(default or _NO_MODEL, default_live or default or _NO_MODEL)
        installation._verify()
    except BaseException:
        installation.undo()
        raise
    return installation
