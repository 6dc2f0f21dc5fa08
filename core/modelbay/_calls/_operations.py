"""Every operation, by the `operation` of its requests."""

from collections.abc import Mapping
from typing import Any

from ._generation import Generation
from ._operation import Operation

OPERATIONS: Mapping[str, Operation[Any, Any]] = {"generate": Generation()}
