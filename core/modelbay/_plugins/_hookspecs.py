"""The hooks. They run at boot, are synchronous, and may leave out any argument that they do not need."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any

import pluggy

if TYPE_CHECKING:
    from pydantic import BaseModel

    from modelbay._calls import LimitStore, Observer
    from modelbay.secrets import SecretStore

    from ._factory import ProviderFactory, RouteFactory, WrapperFactory

hookspec = pluggy.HookspecMarker("modelbay")
hookimpl = pluggy.HookimplMarker("modelbay")


@hookspec
def modelbay_hookspecs() -> Iterable[Callable[..., object]] | None:
    """Functions whose names and arguments declare hooks of this plugin's own, for `call_hook` to call."""


@hookspec
def modelbay_provider_factory(provider: str) -> ProviderFactory[Any] | None:
    """The factory for `provider`, which is the name of this plugin's entry point."""


@hookspec
def modelbay_response_shapes(provider: str) -> Iterable[type[Any]] | None:
    """More `ResponseShape` classes that `provider` is to accept. They are tried after the adapter's own."""


@hookspec
def modelbay_plugin_options() -> type[BaseModel] | None:
    """The model of this plugin's `opts` under `plugins`. The hooks below get an instance of it as `options`."""


@hookspec
def modelbay_secret_store(options: Any) -> SecretStore | None:
    """A store for secret references of one more scheme. It must not connect until it is read."""


@hookspec
def modelbay_observer(options: Any) -> Observer | None:
    """An observer of each call and its attempts."""


@hookspec
def modelbay_limit_store(options: Any) -> LimitStore | None:
    """Where request and token limits are counted, instead of in this process."""


@hookspec
def modelbay_wrapper(
    options: Any, call_hook: Callable[..., list[Any]]
) -> WrapperFactory[Any] | Sequence[WrapperFactory[Any]] | None:
    """One wrapper or several. An offline check asks too, so open nothing here."""


@hookspec
def modelbay_route(
    options: Any, call_hook: Callable[..., list[Any]]
) -> RouteFactory[Any] | Sequence[RouteFactory[Any]] | None:
    """One kind of route or several. An offline check asks too, so open nothing here."""
