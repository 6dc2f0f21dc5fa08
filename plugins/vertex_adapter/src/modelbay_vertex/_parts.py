"""Reads the parts of a model turn, which are the same in replies, streams and live sessions."""

import re
from base64 import b64decode

from modelbay import InvalidToolCallError
from modelbay.wire import Block, Json, ToolBlock, drift, optional, required, unknown_keys

from ._arguments import ArgumentWriter
from ._reply import GeminiReply
from ._steps import STEP_KEYS, StepReader

_BESIDE_PAYLOAD = frozenset({"thought", "thoughtSignature", "partMetadata", "mediaResolution"})
_TEXT_KEYS = _BESIDE_PAYLOAD | {"text"}
_CALL_KEYS = frozenset({"id", "name", "args", "partialArgs", "willContinue"})
_LIKE_THOUGHT = re.compile(r"thought|think|reason", re.IGNORECASE)


class PartReader:
    """Adds parts to a reply, each signature on the block that it belongs to.

    Attributes:
        last: The newest block, which a signature that comes on its own belongs to.
    """

    def __init__(self, reply: GeminiReply, path: str) -> None:
        self._reply = reply
        self._path = path
        self.last: Block | ToolBlock | None = None
        self.steps = StepReader(reply, path)
        self.open_call: tuple[ToolBlock, ArgumentWriter] | None = None

    def read(self, part: Json) -> None:
        path, reply = self._path, self._reply
        if type(part) is not dict:
            raise drift(path, "is not an object", part)
        signature = optional(part, "thoughtSignature", str, path)
        text = optional(part, "text", str, path)
        thought = optional(part, "thought", bool, path)
        if not STEP_KEYS.isdisjoint(part):
            self.last = None
            self.steps.read(part)
            return
        if self.steps.waiting and any(part.values()):
            self.end_steps()
        if text and thought is None and not part.keys() <= _TEXT_KEYS:
            self._watch_flags(part, text)
        state = {"signature": signature} if signature else None
        if (call := optional(part, "functionCall", dict, path)) is not None:
            self._text(text or "", thought, None)
            self.last = self.call(call)
            self._sign(signature)
        elif thought and ("inlineData" in part or "fileData" in part):
            self.last = None
            reply.opaque(part)
        elif blob := optional(part, "inlineData", dict, path):
            self.last = None
            mime_type, data = read_blob(blob, f"{path}.inlineData")
            reply.media(mime_type, data=data, state=state)
        elif file := optional(part, "fileData", dict, path):
            self.last = None
            place = f"{path}.fileData"
            reply.media(_mime_type(file, place), url=required(file, "fileUri", str, place), state=state)
        elif text is None and unknown_keys(part, _BESIDE_PAYLOAD):
            raise drift(path, "holds nothing that is known", part)
        elif text is not None:
            self._text(text, thought, signature)
        elif self.last and not _is_signed(self.last):
            # Otherwise the signature is dropped: Google refuses one that comes back on a part of its own.
            self._sign(signature)

    def end_steps(self) -> None:
        """Add the steps of Google's tools that are still held back."""
        self.steps.flush()
        self._reply.queries += self.steps.queries
        self.steps.queries = []

    def _watch_flags(self, part: Json, text: str) -> None:
        """Only `thought` tells reasoning from the answer, so an unknown flag may be its new name."""
        flagged = self._reply.flagged
        for key in part.keys() - _TEXT_KEYS:
            if part[key] is True:
                if _LIKE_THOUGHT.search(key):
                    raise drift(f"{self._path}.thought", f"is missing, and {key[:40]!r} may replace it", part)
                if self.last is None or key in flagged:
                    flagged[key] = flagged.get(key, 0) + len(text)

    def call(self, call: Json) -> ToolBlock:
        """Read a function call, or a piece of one."""
        path = f"{self._path}.functionCall"
        pieces = optional(call, "partialArgs", list, path)
        goes_on = optional(call, "willContinue", bool, path)
        if self.open_call is None:
            call_id = optional(call, "id", str, path)
            arguments = optional(call, "args", dict, path, _CALL_KEYS) or {}
            in_pieces = bool(pieces or goes_on)
            if in_pieces and arguments:
                raise drift(path, "is both whole and in pieces", call)
            block = self._reply.tool_call(call_id, required(call, "name", str, path), "" if in_pieces else arguments)
            block.state = {"id": call_id} if call_id else None
            if not in_pieces:
                return block
            self.open_call = block, ArgumentWriter()
        block, writer = self.open_call
        if call.get("args") or call.get("name") not in (None, "", block.name):
            raise drift(path, "begins before the call before it has ended", call)
        if pieces is None:
            optional(call, "partialArgs", list, path, _CALL_KEYS)  # raises if it has been renamed
        for piece in pieces or ():
            self._reply.arguments(block, writer.add(piece))
        if not goes_on:
            self._reply.arguments(block, writer.close())
            self.open_call = None
        return block

    def check_calls_are_whole(self) -> None:
        if self.open_call:
            raise InvalidToolCallError(f"the turn ended inside a call to {self.open_call[0].name[:80]!r}")

    def _text(self, text: str, thought: bool | None, signature: str | None) -> None:
        if text or signature:
            if signature and self.last and _is_signed(self.last):
                self._reply.end_block()
            self.last = self._reply.reasoning(text) if thought else self._reply.text(text)
            self._sign(signature)

    def _sign(self, signature: str | None) -> None:
        if signature and self.last:
            self.last.state = {**(self.last.state or {}), "signature": signature}


def _is_signed(block: Block | ToolBlock) -> bool:
    return block.state is not None and "signature" in block.state


def _mime_type(holder: Json, path: str) -> str:
    mime_type = required(holder, "mimeType", str, path)
    if "/" not in mime_type:
        raise drift(f"{path}.mimeType", "is no MIME type", holder)
    return mime_type


def read_blob(blob: Json, path: str) -> tuple[str, bytes]:
    """The type and bytes of inline data, in either base64 alphabet and with or without padding."""
    text = required(blob, "data", str, path)
    try:
        return _mime_type(blob, path), b64decode(text + "=" * (-len(text) % 4), altchars="-_", validate=True)
    except ValueError:
        raise drift(f"{path}.data", "is not base64", blob) from None
