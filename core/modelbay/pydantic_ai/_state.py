"""Carries vendors' state in a part's `provider_details`.

pydantic-ai saves that field with a history, and strips it from one that comes from an untrusted client.
"""

from typing import Literal

import msgspec

from modelbay._values import InvalidRequestError, Json, VendorState

#: The `provider_name` of our parts and responses, and our key in their `provider_details`.
PROVIDER = "modelbay"


class Saved(msgspec.Struct, frozen=True, omit_defaults=True):
    """The state of one part. `opaque` marks a vendor's own item, which travels as an empty `ThinkingPart`."""

    version: Literal[1]
    state: VendorState
    opaque: bool = False


def details_of(state: VendorState | None, *, opaque: bool = False) -> Json | None:
    return None if state is None else {PROVIDER: msgspec.to_builtins(Saved(1, state, opaque))}


def saved_in(details: Json | None) -> Saved | None:
    if not details or PROVIDER not in details:
        return None
    try:
        return msgspec.convert(details[PROVIDER], Saved)
    except msgspec.ValidationError:
        raise InvalidRequestError("a part's `provider_details` in the history is damaged; store it unchanged") from None
