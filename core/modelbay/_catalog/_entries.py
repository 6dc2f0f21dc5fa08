"""The keys of a catalog, and the rules on which go together."""

import datetime
from typing import Annotated, Any, NamedTuple

from msgspec import Meta, Struct, field

from modelbay._calls import DEFAULT_COOLDOWN_SECONDS, Limits, Seconds, Timeouts
from modelbay._values import Capabilities, Price, Settings

from ._checker import Checker
from ._yaml import List, Map

_Names = Annotated[tuple[str, ...], Meta(min_length=1)]
_Weight = Annotated[float, Meta(ge=0, le=1e9)]
_Retries = Annotated[int, Meta(ge=0, le=100)]

#: For each kind of entry, the keys that only some kinds take.
KINDS = {
    "provider": (
        "target",
        "opts",
        "retries",
        "require_usage",
        "allow_empty",
        "capabilities",
        "price",
        "profile",
        "space",
    ),
    "alias": (),
    "fallback": (),
    "hedge": ("hedge_after",),
    "balance": ("cooldown",),
    "router": ("choose",),
    "route": ("members", "opts"),
}
_KIND_OF_KEY = {key: kind for kind, keys in reversed(KINDS.items()) for key in keys}
#: For each kind of entry, the key that it requires, and what to write there.
_NEEDED = {
    "provider": ("target", "the provider's name for the model"),
    "hedge": ("hedge_after", "in seconds"),
    "router": ("choose", "as module:function"),
    "route": ("members", "a list of names"),
}


class _Keys(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    #: As it stands in the file, with the line of each key.
    node: Map
    opts: Map | None = None


class Permit(_Keys, frozen=True, kw_only=True):
    """Permission to import a plugin."""

    pin: str | None = field(default=None, name="from")

    @property
    def line(self) -> int:
        return self.node.line

    def __repr__(self) -> str:
        # Not the options: they may hold a literal secret.
        return f"<Permit from={self.pin!r}>"


class ProviderPermit(Permit, frozen=True, kw_only=True):
    """Permission to import a provider, with defaults for the keys of its entries."""

    settings: Settings | None = None
    retries: _Retries | None = None
    timeout: Timeouts | Seconds | None = None
    require_usage: bool | None = None
    allow_empty: bool | None = None
    capabilities: Capabilities | None = None
    price: Price | None = None
    profile: dict[str, Any] | None = None
    owner: str | None = None
    limits: Limits | None = None
    wrap: tuple[Any, ...] | None = None


class Wrap(NamedTuple):
    """One item of an entry's `wrap`."""

    name: str
    opts: Map


class Entry(_Keys, frozen=True, kw_only=True):
    """One name and what it means. An entry with `tenants` becomes one of these for each."""

    name: str
    provider: str | None = None
    target: str | None = None
    settings: Settings | None = None
    retries: _Retries = 2
    timeout: Timeouts | Seconds | None = None
    require_usage: bool | None = None
    allow_empty: bool = False
    capabilities: Capabilities | None = None
    price: Price | None = None
    profile: dict[str, Any] | None = None
    space: Annotated[str, Meta(min_length=1)] | None = None
    alias: str | None = None
    fallback: _Names | None = None
    hedge: _Names | None = None
    hedge_after: Annotated[float, Meta(ge=0, le=1e9)] | None = None
    balance: dict[str, _Weight] | _Names | None = None
    cooldown: Seconds = DEFAULT_COOLDOWN_SECONDS
    router: _Names | None = None
    choose: Annotated[str, Meta(pattern=r"^[\w.]+:[\w.]+$")] | None = None
    route: str | None = None
    route_members: _Names | None = field(default=None, name="members")
    wrap: tuple[Any, ...] | None = None
    owner: str | None = None
    tenants: _Names | None = None
    limits: Limits | None = None
    retires: datetime.date | None = None

    @property
    def kind(self) -> str | None:
        """`provider`, `alias`, `fallback`, `hedge`, `balance`, `router` or `route`."""
        return next((kind for kind in KINDS if getattr(self, kind) is not None), None)

    @property
    def members(self) -> tuple[str, ...]:
        """The names that this entry passes calls on to."""
        if self.alias is not None:
            return (self.alias,)
        return tuple(self.fallback or self.hedge or self.balance or self.router or self.route_members or ())

    @property
    def wrappers(self) -> list[Wrap]:
        """The items of `wrap` that are well formed, outermost first."""
        items = self.node["wrap"] if self.wrap else List()
        wraps = [_wrap_at(items, index) for index in range(len(items))]
        return [wrap for wrap in wraps if wrap]

    @property
    def is_prefix(self) -> bool:
        return self.name.endswith("*")

    @property
    def tenant(self) -> str | None:
        return self.tenants[0] if self.tenants else None

    @property
    def timeouts(self) -> Timeouts:
        """`timeout` in its full form, with the defaults."""
        if isinstance(self.timeout, Timeouts):
            return self.timeout
        return Timeouts(total=self.timeout) if self.timeout else Timeouts()

    def line_of(self, key: str = "name") -> int:
        return self.node.lines.get(key, self.node.line)

    def __repr__(self) -> str:
        # Not the options: they may hold a literal secret.
        return f"<Entry {self.name!r} {self.kind}>"


def read_entry(node: Map, checker: Checker) -> Entry | None:
    """Report the mistakes of one entry. Return it without its wrong keys, so that later checks can go on with it."""
    earlier = checker.unknown_keys
    entry = checker.struct(Entry, node, node=node)
    if entry is None:
        return None
    # A misspelt key is reported already, and would be reported again as a missing one.
    all_keys_known = checker.unknown_keys == earlier
    for index in range(len(entry.wrap or ())):
        if _wrap_at(node["wrap"], index) is None:
            fix = "Write `- cache` or `- cache: {ttl: 60}`."
            checker.report(node["wrap"].lines[index], "an item of `wrap` is one name, alone or with its options", fix)
    kinds = [kind for kind in KINDS if node.get(kind) is not None]
    if len(kinds) > 1:
        checker.report(
            node.lines[kinds[1]], f"{entry.name!r} has both `{kinds[0]}` and `{kinds[1]}`", "Give each its own entry."
        )
    elif kinds:
        _check_keys(entry, kinds[0], node, checker, all_keys_known)
    elif all_keys_known:
        checker.report(node.line, f"{entry.name!r} does not say what it is", f"Add one of: {', '.join(KINDS)}.")
    return entry


def _wrap_at(items: List, index: int) -> Wrap | None:
    item, line = items[index], items.lines[index]
    if isinstance(item, str):
        return Wrap(item, Map().at(line))
    if isinstance(item, Map) and len(item) == 1:
        [(name, opts)] = item.items()
        if isinstance(opts, Map | None):
            return Wrap(name, opts or Map().at(line))
    return None


def _check_keys(entry: Entry, kind: str, node: Map, checker: Checker, all_keys_known: bool) -> None:
    name = repr(entry.name)
    for key in node:
        if key in _KIND_OF_KEY and key not in KINDS[kind]:
            fix = f"Move it to an entry that has `{_KIND_OF_KEY[key]}`."
            checker.report(node.lines[key], f"`{key}` has no effect on {name}, which has `{kind}`", fix)
    if kind in _NEEDED and all_keys_known and not (kind == "provider" and entry.is_prefix):
        needed, what = _NEEDED[kind]
        if node.get(needed) in (None, ""):
            checker.report(node.line, f"{name} has no `{needed}`", f"Add it: {what}.")
    if kind != "provider" and isinstance(entry.timeout, Timeouts) and node["timeout"].keys() != {"total"}:
        fix = "Write the seconds alone, and set `idle` and `first_output` on its members."
        checker.report(entry.line_of("timeout"), f"the `timeout` of {name} can only be a total", fix)
    if entry.is_prefix and (kind != "provider" or entry.target):
        checker.report(
            entry.line_of(),
            f"the prefix {name} takes a `provider` and no `target`",
            "The rest of the name is the target.",
        )
    if entry.target and (entry.target != entry.target.strip() or not entry.target.isprintable()):
        checker.report(
            entry.line_of("target"), f"the target of {name} has stray space or invisible characters", "Type it again."
        )
    if isinstance(entry.balance, dict) and not any(entry.balance.values()):
        checker.report(entry.line_of("balance"), f"no member of {name} has a weight", "Give one a weight above 0.")
