"""Keeping a tool loop's signatures from one request to the next, with nothing stored.

They ride in the id of a turn's first tool call, the one field that every client sends back. They are encrypted, since
they name the upstream host, and authenticated, since what they hold goes to the vendor as it is.
"""

import hashlib
import os
import zlib
from base64 import urlsafe_b64decode, urlsafe_b64encode

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

import modelbay
from modelbay.wire import Json, encode, parse_json

from ._errors import ApiError, unsupported

#: Stands between a call's own id and what is sealed. The number is the version of the format.
_MARK = "__mb1_"
_NONCE_BYTES = 12
#: What is sealed is compressed, so a small request could repeat an id that holds a great deal.
_MAX_OPENED_BYTES = 32 << 20
#: Where `modelbay.to_chat` keeps what the chat form has no field for.
_KEPT = "modelbay"


class Sealer:
    """What is sealed for one owner opens for no other."""

    def __init__(self, secret: bytes, owner: str) -> None:
        self._cipher = AESGCM(hashlib.sha256(secret).digest())
        self._owner = owner.encode()

    def to_chat(self, message: modelbay.Message) -> Json:
        """A model's turn in the chat form."""
        [chat] = modelbay.to_chat([message], signatures=bool(message.tool_calls))
        kept = chat.pop(_KEPT, None)
        if kept:
            nonce = os.urandom(_NONCE_BYTES)
            sealed = nonce + self._cipher.encrypt(nonce, zlib.compress(encode(kept)), self._owner)
            chat["tool_calls"][0]["id"] += _MARK + urlsafe_b64encode(sealed).decode().rstrip("=")
        return chat

    def from_chat(self, messages: list[Json]) -> list[modelbay.Message]:
        """A client's conversation, with the signatures that this gateway sealed. It changes the dicts."""
        opened_bytes = 0
        for index, message in enumerate(messages):
            if _KEPT in message:
                raise unsupported(f"messages[{index}].{_KEPT}", "leave it out")
            calls = message.get("tool_calls")
            for call in calls if isinstance(calls, list) else ():
                kept = self._open(_take_seal(call, "id"))
                opened_bytes += len(kept)
                if opened_bytes > _MAX_OPENED_BYTES:
                    raise ApiError(
                        413, f"the tool calls' ids hold over {_MAX_OPENED_BYTES >> 20} MiB", param="messages"
                    )
                if kept:
                    message[_KEPT] = parse_json(kept)
            _take_seal(message, "tool_call_id")
        return modelbay.from_chat(messages)

    def _open(self, text: str) -> bytes:
        """Empty if it was sealed under another key. The turn then counts as one from another model."""
        if not text:
            return b""
        try:
            sealed = urlsafe_b64decode(text + "==")
            packed = self._cipher.decrypt(sealed[:_NONCE_BYTES], sealed[_NONCE_BYTES:], self._owner)
        except (InvalidTag, ValueError):
            return b""
        return zlib.decompress(packed)


def _take_seal(node: object, key: str) -> str:
    """Cut what is sealed off the id at `node[key]`."""
    if not (isinstance(node, dict) and isinstance(node.get(key), str)):
        return ""
    node[key], _, sealed = node[key].partition(_MARK)
    return str(sealed)
