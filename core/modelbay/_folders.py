"""The folders, besides the catalog's own, in which what a catalog names is looked for."""

from contextvars import ContextVar
from pathlib import Path

#: Also searched for a router's module. The command line sets it to the working directory, as `python -m` would.
#: It is added to `sys.path` only if the catalog has a router, since a file in it could shadow an optional import.
router_folder: ContextVar[str | None] = ContextVar("router_folder", default=None)


class InheritedText(str):
    """A value from a base catalog in another folder. As a path, it is relative to that `folder`."""

    folder: Path
