"""The arguments of `load`, kept for each reload."""

from __future__ import annotations

import logging
import os
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING

from modelbay._calls import BaseLlm, Observer, State
from modelbay._catalog import Source

from ._boot import Boot
from ._builder import Builder
from ._lifetime import Closers

if TYPE_CHECKING:
    from modelbay._agents import AgentFiles, Models


@dataclass(frozen=True, repr=False)
class Recipe:
    source: Source
    agents: str | os.PathLike[str] | None = None
    observers: tuple[Observer, ...] = ()
    plugins: Mapping[str, object] = field(default_factory=dict)
    override: Mapping[str, BaseLlm] = field(default_factory=dict)

    def build(self, state: State, closers: Closers, earlier: Builder | None) -> Builder:
        """Check the catalog and build its models. The caller looks at the problems, and retires a boot that has any."""
        services = earlier.boot.services if earlier else None
        boot = Boot(self.source, plugins=self.plugins, replaced=self.override, closers=closers, earlier=services)
        try:
            builder = Builder(boot, state, self.observers, self.override)
            builder.build_all()
        except BaseException:
            boot.lifetime.retire()
            raise
        return builder

    def agent_files(self, models: Models, boot: Boot) -> AgentFiles | None:
        """The agents, checked against the names in `models`. Their problems join the boot's."""
        if self.agents is None:
            return None
        from modelbay._agents import AgentFiles

        files = AgentFiles(self.agents, models)
        boot.problems += files.problems
        boot.warnings += files.warnings
        return files

    def with_absolute_paths(self) -> Recipe:
        """So that a reload finds the same files after the program has changed its working directory."""
        source = self.source.absolute() if isinstance(self.source, Path) else self.source
        return replace(self, source=source, agents=None if self.agents is None else Path(self.agents).absolute())


def log_notices(boot: Boot) -> None:
    for notice in (*boot.retired, *boot.warnings):
        logging.getLogger("modelbay").warning("%s", notice)
