"""What a plugin hands over: the makers of its models, wrappers and routes."""

from collections.abc import Callable, Sequence
from typing import Any, Generic, TypeVar

from modelbay._calls import BaseLlm
from modelbay._routing import Route

OptionsT = TypeVar("OptionsT")


class ProviderFactory(Generic[OptionsT]):
    """Builds a provider's models.

    Args:
        options: The pydantic model that validates an entry's `opts`.
        build: Takes the real model name and the options, and returns a new model. It must be cheap
            and offline. A `ValueError` from it is shown as the entry's problem.
        require_usage: The default of the entry key of that name.
        starter_target: A model that is sure to be at hand, for `modelbay init` to write.
    """

    def __init__(
        self,
        options: type[OptionsT],
        build: Callable[[str, OptionsT], BaseLlm],
        *,
        require_usage: bool = True,
        starter_target: str | None = None,
    ) -> None:
        self.options: Any = options
        self.build = build
        self.require_usage = require_usage
        self.starter_target = starter_target


class WrapperFactory(Generic[OptionsT]):
    """Builds a wrapper, which an entry applies with `wrap: [{name: options}]`.

    Args:
        options: The pydantic model that validates those options.
        build: Takes the model to wrap and the options, and returns a new `Wrapper`. A `ValueError` from it is
            shown as the entry's problem.
        close: Releases what the wrappers share, once the registry has no more use for them.
    """

    def __init__(
        self,
        name: str,
        options: type[OptionsT],
        build: Callable[[Route, OptionsT], Route],
        *,
        close: Callable[[], object] | None = None,
    ) -> None:
        self.name = name
        self.options: Any = options
        self.build = build
        self.close = close
        self.covers_every_call = False

    @staticmethod
    def for_every_call(
        name: str, build: Callable[[Route], Route], *, close: Callable[[], object] | None = None
    ) -> "WrapperFactory[Any]":
        """A wrapper that no entry names: each call passes it once, at the name that the caller asked for."""
        factory: WrapperFactory[Any] = WrapperFactory(name, object, lambda llm, _: build(llm), close=close)
        factory.covers_every_call = True
        return factory


class RouteFactory(Generic[OptionsT]):
    """Builds a kind of route, which an entry uses with `route: name`, `members` and `opts`.

    Args:
        options: The pydantic model that validates the entry's `opts`.
        build: Takes the members and the options, and returns a new `Route`. A `ValueError` from it is shown as
            the entry's problem.
    """

    def __init__(self, name: str, options: type[OptionsT], build: Callable[[Sequence[Route], OptionsT], Route]) -> None:
        self.name = name
        self.options: Any = options
        self.build = build
