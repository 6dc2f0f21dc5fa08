"""What a plugin hands over: the makers of its models, wrappers and routes."""

from collections.abc import Callable, Sequence
from typing import Any, Generic, TypeVar

from modelbay._calls import BaseLlm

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
        build: Takes the model to wrap and the options, and returns a new `Wrapper`.
    """

    def __init__(self, name: str, options: type[OptionsT], build: Callable[[BaseLlm, OptionsT], BaseLlm]) -> None:
        self.name = name
        self.options: Any = options
        self.build = build


class RouteFactory(Generic[OptionsT]):
    """Builds a kind of route.

    Args:
        options: The pydantic model that validates the route's options.
        build: Takes the members and the options, and returns a new `Route`.
    """

    def __init__(
        self, name: str, options: type[OptionsT], build: Callable[[Sequence[BaseLlm], OptionsT], BaseLlm]
    ) -> None:
        self.name = name
        self.options: Any = options
        self.build = build
