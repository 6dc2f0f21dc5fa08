"""The two versions of vLLM's replies. A server may have one version's reasoning field and the other's error body."""

from collections.abc import Mapping
from typing import Any, ClassVar

from modelbay import CallError
from modelbay.wire import Json, drift
from modelbay_openai import ChatShape


class _VllmShape(ChatShape):
    name = "vllm-chat"
    #: The other version's name for the reasoning field.
    other_field: ClassVar[str]
    nests_errors: ClassVar[bool]

    @classmethod
    def error(cls, status: int, document: Any, headers: Mapping[str, str]) -> CallError | None:
        return super().error(status, document, headers) if ("error" in document) is cls.nests_errors else None

    def read_reasoning(self, message: Json) -> None:
        (field,) = self.reasoning_fields
        if message.get(self.other_field) and not message.get(field):
            raise drift(field, f"is missing, and {self.other_field!r} replaces it", message)
        super().read_reasoning(message)


class CurrentShape(_VllmShape):
    """`reasoning`, and errors nested under `error`."""

    version = "2"
    reasoning_fields = ("reasoning",)
    other_field = "reasoning_content"
    nests_errors = True


class EarlierShape(_VllmShape):
    """`reasoning_content`, which llama-server uses too, and flat errors."""

    version = "1"
    reasoning_fields = ("reasoning_content",)
    other_field = "reasoning"
    nests_errors = False
