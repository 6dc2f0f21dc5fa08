"""Catalog models for Google's Agent Development Kit. Start with `install`."""

try:
    import google.adk  # noqa: F401
except ModuleNotFoundError as error:
    if error.name not in ("google", "google.adk"):
        raise
    raise ModuleNotFoundError(
        "modelbay.adk needs google-adk; install modelbay with its `adk` extra, as in: pip install '.[adk]'",
        name="google.adk",
    ) from None

from ._gate import GateError, Installation, install
from ._model import CatalogLlm
from ._rehearsal import refusal

__all__ = ["CatalogLlm", "GateError", "Installation", "install", "refusal"]
