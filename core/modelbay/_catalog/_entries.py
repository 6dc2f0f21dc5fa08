"""The keys of a catalog, and the rules on which go together."""

import datetime
from typing import Annotated, Any

from msgspec import Meta, Struct, field

from modelbay._calls import DEFAULT_COOLDOWN_SECONDS, Limits, Seconds, Timeouts
from modelbay._values import Capabilities, Price, Settings

from ._checker import Checker
from ._yaml import Map

_Names = Annotated[tuple[str, ...], Meta(min_length=1)]
_Weight = Annotated[float, Meta(ge=0, le=1e9)]

#: For each kind of entry, the keys that it alone takes.
KINDS = {
    "provider": (
        "target",
        "opts",
        "settings",
        "retries",
        "timeout",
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
}
_KIND_OF_KEY = {key: kind for kind, keys in KINDS.items() for key in keys}


class Permit(Struct, frozen=True, kw_only=True, dict=True, forbid_unknown_fields=True):
    """Leave to import a provider or another plugin."""

    pin: str | None = field(default=None, name="from")
    opts: Map | None = None

    @property
    def line(self) -> int:
        return int(self.__dict__["line"])


class Entry(Struct, frozen=True, kw_only=True, dict=True, forbid_unknown_fields=True, repr_omit_defaults=True):
    """One name and what it means. An entry with `tenants` becomes one of these for each."""

    name: str
    provider: str | None = None
    target: str | None = None
    opts: Map | None = None
    settings: Settings | None = None
    retries: Annotated[int, Meta(ge=0, le=100)] = 2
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
    owner: str | None = None
    tenants: _Names | None = None
    limits: Limits | None = None
    retires: datetime.date | None = None

    @property
    def kind(self) -> str | None:
        """`provider`, `alias`, `fallback`, `hedge`, `balance` or `router`."""
        return next((kind for kind in KINDS if getattr(self, kind) is not None), None)

    @property
    def members(self) -> tuple[str, ...]:
        """The names that this entry passes calls on to."""
        if self.alias is not None:
            return (self.alias,)
        return tuple(self.fallback or self.hedge or self.balance or self.router or ())

    @property
    def is_prefix(self) -> bool:
        return self.name.endswith("*")

    @property
    def tenant(self) -> str | None:
        return self.tenants[0] if self.tenants else None

    @property
    def timeouts(self) -> Timeouts:
        return (
            self.timeout
            if isinstance(self.timeout, Timeouts)
            else Timeouts(**{"total": self.timeout} if self.timeout else {})
        )

    @property
    def node(self) -> Map:
        """The entry as it stands in the file."""
        node: Map = self.__dict__["node"]
        return node

    def line_of(self, key: str = "name") -> int:
        return self.node.lines.get(key, self.node.line)

    def __repr__(self) -> str:
        # Not the options: they may hold a literal secret.
        return f"<Entry {self.name!r} {self.kind}>"


def read_entry(node: Map, checker: Checker) -> Entry | None:
    """The entry as far as it is right, so that later checks can still find its other mistakes."""
    earlier = len(checker.problems)
    entry = checker.struct(Entry, node)
    if entry is None:
        return None
    entry.__dict__["node"] = node
    # A misspelt key is reported already, and would be reported again as a missing one.
    all_keys_known = all("unknown key" not in problem.cause for problem in checker.problems[earlier:])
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


def _check_keys(entry: Entry, kind: str, node: Map, checker: Checker, all_keys_known: bool) -> None:
    name = repr(entry.name)
    for key in node:
        if _KIND_OF_KEY.get(key, kind) != kind:
            fix = f"Move it to an entry that has `{_KIND_OF_KEY[key]}`."
            checker.report(node.lines[key], f"`{key}` has no effect on {name}, which has `{kind}`", fix)
    needed = {"provider": None if entry.is_prefix else "target", "hedge": "hedge_after", "router": "choose"}.get(kind)
    if needed and node.get(needed) in (None, "") and all_keys_known:
        what = {
            "target": "the provider's name for the model",
            "hedge_after": "in seconds",
            "choose": "as module:function",
        }
        checker.report(node.line, f"{name} has no `{needed}`", f"Add it: {what[needed]}.")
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
