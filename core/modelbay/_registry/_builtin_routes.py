"""The built-in routes, which come through the same hook as any other."""

import sys
from collections.abc import Sequence
from pkgutil import resolve_name
from typing import Any

from pydantic import Field

from modelbay._calls import DEFAULT_COOLDOWN_SECONDS
from modelbay._catalog import Entry
from modelbay._folders import router_folder
from modelbay._options import Options
from modelbay._plugins import RouteFactory, hookimpl
from modelbay._routing import BalanceLlm, FallbackLlm, HedgeLlm, Route, RouterLlm


class HedgeOptions(Options):
    after: float = Field(ge=0, le=1e9, description="Seconds without an answer before the next member starts.")


class BalanceOptions(Options):
    weights: dict[str, float] = Field({}, description="By member. One that is not listed has the weight 1.")
    cooldown: float = Field(DEFAULT_COOLDOWN_SECONDS, gt=0, le=1e9, description="Seconds between trial calls.")


class RouterOptions(Options):
    choose: str = Field(description="As module:function, a function from a request to a member's name.")


@hookimpl
def modelbay_route() -> list[RouteFactory[Any]]:
    return [
        RouteFactory("fallback", Options, lambda members, _: FallbackLlm(members)),
        RouteFactory("hedge", HedgeOptions, lambda members, options: HedgeLlm(members, options.after)),
        RouteFactory("balance", BalanceOptions, _balance),
        RouteFactory("router", RouterOptions, _router),
    ]


def options_from_keys(entry: Entry) -> Options | None:
    """The options of an entry in the short form, such as `hedge: [a, b]`. `None` if a key was found wrong."""
    if entry.hedge:
        return HedgeOptions.model_construct(after=entry.hedge_after or 0)
    if entry.balance:
        weights = entry.balance if isinstance(entry.balance, dict) else {}
        is_usable = not weights or any(weights.values())
        return BalanceOptions.model_construct(weights=weights, cooldown=entry.cooldown) if is_usable else None
    if entry.router:
        return RouterOptions.model_construct(choose=entry.choose) if entry.choose else None
    return Options.model_construct()


def _balance(members: Sequence[Route], options: BalanceOptions) -> Route:
    strangers = options.weights.keys() - {member.name for member in members}
    if strangers:
        raise ValueError(f"{min(strangers)!r} has a weight, but is not among the `members`")
    return BalanceLlm({member: options.weights.get(member.name, 1.0) for member in members}, cooldown=options.cooldown)


def _router(members: Sequence[Route], options: RouterOptions) -> Route:
    folder = router_folder.get()
    if folder is not None and folder not in sys.path:
        sys.path.append(folder)
    try:
        choose = resolve_name(options.choose)
    except Exception as error:
        cause = f"cannot import {options.choose}: {type(error).__name__}: {error}"
        raise ValueError(f"{cause}. Install its module, or put it on PYTHONPATH") from None
    if not callable(choose):
        raise ValueError(f"{options.choose} is no function. Name a function from a request to a member's name")
    return RouterLlm({member.name: member for member in members}, choose)
