"""What a provider plugin hands over."""

from collections.abc import Callable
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
