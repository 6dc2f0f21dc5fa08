"""Carries vendors' state in `Part.thought_signature`, which every ADK session service stores and replays."""

from typing import Literal

import msgspec

from modelbay._values import InvalidRequestError, VendorState

_MARK = b"modelbay1:"


class Signature(msgspec.Struct, frozen=True, omit_defaults=True):
    """The state of one part.

    Attributes:
        kind: What a thought is. ADK's `thought` flag cannot say, since planners set and clear it.
            A `step` is one of a vendor-run `tool`, and a `step_output` only shows what the step before it printed.
        hidden: Reasoning that the agent asked not to see, and that the vendor wants back.
    """

    state: VendorState
    kind: Literal["reasoning", "opaque", "step", "step_output"] | None = None
    hidden: str = ""
    tool: str = ""

    def pack(self) -> bytes:
        return _MARK + msgspec.json.encode(self)


#: For what ADK's own adapters left in a session. No endpoint has this origin, so it is left out with a note.
FOREIGN = VendorState("another ADK adapter", {})


def unpack(signature: bytes) -> Signature:
    if not signature.startswith(_MARK):
        return Signature(FOREIGN)
    try:
        return msgspec.json.decode(signature[len(_MARK) :], type=Signature)
    except (msgspec.DecodeError, UnicodeError):
        raise InvalidRequestError("a `thought_signature` in the session is damaged; store it unchanged") from None
