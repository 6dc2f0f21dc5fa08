"""Totals of calls in groups, in bounded memory. The meter and `modelbay usage` both count here."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping

from modelbay._values import UsageError

from ._log import LoggedAttempt, LoggedCall
from ._totals import Totals, add_attempt, add_call, add_totals

Group = tuple[str | None, ...]
_Tags = tuple[tuple[str, str], ...]

DIMENSIONS = ("name", "provider", "model", "owner", "tenant")
TAG = "tag:"
#: A prefix lets callers make up names. Past this many groups, new names and models count as `OTHER`.
MAX_GROUPS = 50_000
#: Groups that differ only in their tags. Past this many, half the values of the widest tag count as `OTHER`.
MAX_TAGGED_GROUPS = 50_000
MAX_TAG_NAMES = 64
OTHER = "(other)"


class Ledger:
    """Sums up calls by their dimensions and tags. It is not thread-safe.

    Args:
        dimensions: The dimensions that `by` will be asked for, if they are known. Then only the tags among them are
            kept, with all their values. Otherwise every tag is kept, within `MAX_TAGGED_GROUPS`.
    """

    def __init__(self, dimensions: Collection[str] | None = None) -> None:
        self._groups: dict[Group, dict[_Tags, Totals]] = {}
        self._tagged_groups = 0
        self._is_bounded = dimensions is None
        #: The tags that are kept, each with the only values that it still tells apart, or `None` for all.
        self._kept: dict[str, frozenset[str] | None] = {
            dimension.removeprefix(TAG): None for dimension in _checked(dimensions or ()) if dimension.startswith(TAG)
        }
        self._has_lost_tags = False

    def add(self, call: LoggedCall) -> None:
        tags = self._kept_tags(call.tags) if call.tags else ()
        if not call.continued:
            add_call(self._totals(call, call, tags), call)
        for attempt in call.attempts:
            if attempt.outcome != "skipped":
                add_attempt(self._totals(call, attempt, tags), attempt, call.mode)
        if self._is_bounded and self._tagged_groups > MAX_TAGGED_GROUPS:
            while self._tagged_groups > MAX_TAGGED_GROUPS * 3 // 4:
                self._halve_widest_tag()

    def total(self) -> Totals:
        return self.by(()).get((), Totals())

    def by(self, dimensions: Iterable[str]) -> dict[Group, Totals]:
        """New totals for each combination of values of `dimensions`."""
        wanted = _checked(dimensions)
        for dimension in wanted:
            if self._has_lost_tags and dimension.startswith(TAG) and dimension.removeprefix(TAG) not in self._kept:
                raise UsageError(f"calls had too many kinds of tags for the meter to keep {dimension}; use its log")
        result: defaultdict[Group, Totals] = defaultdict(Totals)
        for group, by_tags in self._groups.items():
            untagged = dict(zip(DIMENSIONS, group, strict=True))
            for tags, part in by_tags.items():
                values = untagged | {TAG + name: value for name, value in tags}
                add_totals(result[tuple(map(values.get, wanted))], part)
        return dict(result)

    def _totals(self, call: LoggedCall, at: LoggedCall | LoggedAttempt, tags: _Tags) -> Totals:
        group = (call.name, at.provider, at.model, call.owner, call.tenant)
        if group not in self._groups and len(self._groups) >= MAX_GROUPS:
            group = (OTHER, at.provider, OTHER, call.owner, call.tenant)
        by_tags = self._groups.setdefault(group, {})
        if tags not in by_tags:
            if by_tags:  # a group's first totals count towards MAX_GROUPS instead
                self._tagged_groups += 1
            by_tags[tags] = Totals()
        return by_tags[tags]

    def _kept_tags(self, tags: Mapping[str, str]) -> _Tags:
        kept = []
        for name, value in sorted(tags.items()):
            if name not in self._kept and self._is_bounded:
                self._has_lost_tags = self._has_lost_tags or len(self._kept) >= MAX_TAG_NAMES
                if not self._has_lost_tags:
                    self._kept[name] = None
            if name in self._kept:
                values = self._kept[name]
                kept.append((name, value if values is None or value in values else OTHER))
        return tuple(kept)

    def _halve_widest_tag(self) -> None:
        """Count the cheaper half of the values of the tag that has the most as `OTHER`.

        So a tag such as a request's id loses its detail, and one such as the customer keeps it.
        """
        costs: defaultdict[str, defaultdict[str, float]] = defaultdict(lambda: defaultdict(float))
        for by_tags in self._groups.values():
            for tags, totals in by_tags.items():
                for name, value in tags:
                    costs[name][value] += totals.cost or 0.0
        widest = max(costs, key=lambda name: len(costs[name]))
        values = sorted(costs[widest].keys() - {OTHER}, key=costs[widest].__getitem__, reverse=True)
        if len(costs[widest]) > 1:
            self._kept[widest] = frozenset(values[: len(values) // 2])
        else:
            del self._kept[widest]
            self._has_lost_tags = True
        for group, by_tags in self._groups.items():
            merged: defaultdict[_Tags, Totals] = defaultdict(Totals)
            for tags, totals in by_tags.items():
                add_totals(merged[self._kept_tags(dict(tags))], totals)
            self._groups[group] = dict(merged)
            self._tagged_groups -= len(by_tags) - len(merged)


def _checked(dimensions: Iterable[str]) -> list[str]:
    listed = list(dimensions)
    for dimension in listed:
        is_tag = isinstance(dimension, str) and dimension.startswith(TAG) and dimension != TAG
        if not (is_tag or dimension in DIMENSIONS):
            raise UsageError(f"totals go by {', '.join(DIMENSIONS)} or tag:NAME, not by {dimension!r}")
    return listed
