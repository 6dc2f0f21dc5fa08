"""Catalog models for pydantic-ai: `CatalogModel` for one, and `CatalogResolver` for their names."""

try:
    import pydantic_ai  # noqa: F401
except ModuleNotFoundError as error:
    if error.name != "pydantic_ai":
        raise
    raise ModuleNotFoundError(
        "modelbay.pydantic_ai needs pydantic-ai; install modelbay with its `pydantic-ai` extra, "
        "as in: pip install '.[pydantic-ai]'",
        name="pydantic_ai",
    ) from None

from ._model import CatalogModel
from ._requests import CatalogModelSettings
from ._resolver import CatalogResolver

__all__ = ["CatalogModel", "CatalogModelSettings", "CatalogResolver"]
