"""`modelbay chat`."""

import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import Any

from modelbay._registry import LlmRegistry
from modelbay._values import Message, ModelbayError, UsageError, dump_messages, load_messages

from ._ask import show_stream
from ._output import counted, note, one_line, show

_HELP = """\
/model NAME   go on with another model; without a name, list them
/retry        ask again for an answer to your last message
/undo         forget your last message and its answer
/save FILE    save the conversation there, now and after each turn
/exit         leave, as Ctrl-D does
End a line with \\ to go on in the next. Start a message with // to send one /."""


class ConversationFile:
    """Holds what `dump_messages` writes. It never replaces anything that it has not read or written itself."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._known = b""

    def read(self) -> list[Message]:
        self._known = self._content()
        try:
            return load_messages(self._known) if self._known else []
        except ModelbayError as error:
            raise UsageError(f"{self.path} is no saved conversation: {error}") from None

    def write(self, messages: list[Message]) -> None:
        if self._content() != self._known:
            raise UsageError(f"{self.path} holds something else, which is left as it is; /save to another file")
        content = dump_messages(messages).encode()
        target = self.path.resolve()
        # Written beside it and then renamed, so that a crash or a full disk leaves the last version whole.
        descriptor, draft = tempfile.mkstemp(dir=target.parent, prefix=f".{target.name}.")
        try:
            with open(descriptor, "wb") as file:
                file.write(content)
                file.flush()
                os.fsync(descriptor)
            os.replace(draft, target)
            self._known = content
        finally:
            Path(draft).unlink(missing_ok=True)

    def _content(self) -> bytes:
        if self.path.exists() and not self.path.is_file():
            raise UsageError(f"{self.path} is no file")
        return self.path.read_bytes() if self.path.exists() else b""


class Chat:
    """A conversation in a terminal or from a script. A message that got no answer is kept, to be sent again.

    Args:
        path: The file to resume from and to save to, if any.
        options: The keywords of each call.
    """

    def __init__(
        self, registry: LlmRegistry, name: str, system: str | None, path: Path | None, options: dict[str, Any]
    ) -> None:
        self._registry = registry
        self._llm = registry.get(name)
        self._options = options
        self._file = None if path is None else ConversationFile(path)
        self._messages = self._file.read() if self._file else []
        if self._messages:
            note(f"resuming after {counted(len(self._messages), 'message')}.")
        if system:
            self._messages = [Message.system(system), *(m for m in self._messages if m.role != "system")]
        self._save()

    def run(self) -> None:
        """Take lines until the input ends. A script also ends at its first failure, which later lines may rely on."""
        is_interactive = sys.stdin.isatty()
        if is_interactive:
            with suppress(ImportError):  # Windows has none
                import_module("readline")
            note("/help lists the commands.")
        for line in self._lines(is_interactive):
            try:
                self._take(line)
            except (ModelbayError, OSError, KeyboardInterrupt) as error:
                if not is_interactive:
                    raise
                note("interrupted." if isinstance(error, KeyboardInterrupt) else f"{type(error).__name__}: {error}")
                if self._is_unanswered():
                    note("your message is kept: /retry sends it again, and /undo drops it.")

    def _lines(self, is_interactive: bool) -> Iterator[str]:
        while True:
            try:
                line = input(f"{one_line(self._llm.name)}> " if is_interactive else "")
                with suppress(EOFError):  # the input ends in a backslash, which is then part of the message
                    while line.endswith("\\"):
                        line = line[:-1] + "\n" + input("... " if is_interactive else "")
                line.encode()  # raises if the input had bytes that are not UTF-8
            except EOFError:
                return
            except UnicodeError:
                if not is_interactive:
                    raise UsageError("the input is not UTF-8 text; convert it") from None
                note("that is not UTF-8 text.")
                continue
            except KeyboardInterrupt:
                if not is_interactive:
                    raise
                show("")
                note("Ctrl-D or /exit leaves.")
                continue
            if line.strip() in ("/exit", "/quit"):
                return
            if line.strip():
                yield line

    def _take(self, line: str) -> None:
        if not line.startswith("/") or line.startswith("//"):
            self._say(line.removeprefix("/"))
            return
        command, _, argument = line.strip().partition(" ")
        match command, argument.strip():
            case "/model", "":
                show("\n".join(self._registry.names()))
            case "/model", name:
                self._llm = self._registry.get(name)
            case "/retry", "":
                self._answer(self._messages[: self._last_question() + 1])
            case "/undo", "":
                del self._messages[self._last_question() :]
                self._save()
            case "/save", path if path:
                self._save_as(Path(os.path.expanduser(path)))
            case "/help", _:
                show(_HELP)
            case _:
                raise UsageError(f"{line[:80]!r} is no command. These are:\n{_HELP}")

    def _say(self, text: str) -> None:
        # Some models refuse two user messages in a row.
        earlier = self._messages.pop().parts if self._is_unanswered() else ()
        self._messages.append(Message("user", (*earlier, *Message.user(text).parts)))
        self._save()
        self._answer(self._messages)

    def _answer(self, messages: list[Message]) -> None:
        response = show_stream(self._llm.stream(messages, **self._options))
        # Vendors refuse an empty turn, so one that was filtered or spent on reasoning counts as no answer.
        if response.text.strip():
            self._messages = [*messages, response.message]
            self._save()

    def _save_as(self, path: Path) -> None:
        file = self._file if self._file and self._file.path == path else ConversationFile(path)
        file.write(self._messages)
        self._file = file

    def _save(self) -> None:
        if self._file:
            self._file.write(self._messages)

    def _is_unanswered(self) -> bool:
        return bool(self._messages) and self._messages[-1].role == "user"

    def _last_question(self) -> int:
        places = [place for place, message in enumerate(self._messages) if message.role == "user"]
        if not places:
            raise UsageError("you have not sent a message yet")
        return places[-1]
