"""Checks what an adapter sends, without knowing the vendor's format.

Text must be found in the request. Anything else is sent twice with different values, and the requests must differ.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

from modelbay._calls import BaseLlm
from modelbay._values import CapabilityError, Json, Media, Message, Tool, ToolCall, ToolResult, WebSearch

from .._vendor import Canned, LoopbackVendor
from ._verdicts import PLAIN, STREAMED, Outcome, Way, ask, describe

Finding = tuple[str, str | None]

#: No recording is needed, since only the request is looked at.
_REFUSAL = Canned.json({"error": {"message": "The suite only looks at the request"}}, 400)
_HELLO = Message.user("Hello")


def _schema(name: str) -> Json:
    return {"type": "object", "properties": {name: {"type": "string"}}, "required": [name]}


_TOOLS = [Tool("first_tool", "first_description", _schema("first_parameter")), Tool("second_tool")]
_CALLS = [ToolCall(f"call0000{number}", "first_tool", {"first_parameter": f"argument{number}"}) for number in (1, 2)]


def _tool_loop(**last_result: Any) -> Json:
    results = ToolResult(_CALLS[0].id, "result1"), ToolResult(_CALLS[1].id, "result2", **last_result)
    return {"prompt": [_HELLO, Message.assistant("preamble", *_CALLS), Message.tool(*results)], "tools": _TOOLS}


def _with_file(mime_type: str, **source: Any) -> Json:
    return {"prompt": Message.user("Hello", Media(mime_type, **source))}


#: The keywords of a call, and the words that must be in its request.
_TEXTS: dict[str, tuple[Json, str]] = {
    "a system prompt": ({"system": "system1"}, "system1"),
    "two system messages": (
        {"prompt": [Message.system("system1"), Message.system("system2"), _HELLO]},
        "system1 system2",
    ),
    "a late system message": ({"prompt": [_HELLO, Message.system("system2"), _HELLO]}, "system2"),
    "a message of two parts": ({"prompt": Message.user("part1", "part2")}, "part1 part2"),
    "earlier turns": (
        {"prompt": [Message.user("turn1"), Message.assistant("turn2"), Message.user("turn3")]},
        "turn1 turn2 turn3",
    ),
    "a long prompt": ({"prompt": f"opening {'word ' * 5000} closing"}, "opening closing"),
    "tools": ({"tools": _TOOLS}, "first_tool first_description first_parameter second_tool"),
    "tool calls and their results": (_tool_loop(), "preamble argument1 argument2 result1 result2"),
}

#: The keywords of two calls whose requests must differ.
_CONTENT: dict[str, tuple[Json, Json]] = {
    "the role of a turn": (
        {"prompt": [_HELLO, Message.user("Hi"), _HELLO]},
        {"prompt": [_HELLO, Message.assistant("Hi"), _HELLO]},
    ),
    **{
        f"the bytes of {kind}": (_with_file(kind, data=b"one"), _with_file(kind, data=b"two"))
        for kind in ("image/png", "audio/wav", "video/mp4", "application/pdf", "text/csv")
    },
    "the type of an image": (_with_file("image/png", data=b"one"), _with_file("image/jpeg", data=b"one")),
    "the URL of an image": (
        _with_file("image/png", url="https://files.example/1.png"),
        _with_file("image/png", url="https://files.example/2.png"),
    ),
    "`is_error` of a tool result": (_tool_loop(), _tool_loop(is_error=True)),
    "an image in a tool result": (_tool_loop(), _tool_loop(media=[Media("image/png", b"one")])),
    "a tool's required parameters": (
        {"tools": [Tool("first_tool", "", _schema("city") | {"required": []})]},
        {"tools": [Tool("first_tool", "", _schema("city"))]},
    ),
}

#: Two values for each. Zero is among them, since `if request.temperature` drops it.
_VALUES: dict[str, tuple[Any, Any]] = {
    "max_tokens": (300, 400),
    "temperature": (0, 0.5),
    "top_p": (0.25, 0.5),
    "top_k": (3, 4),
    "seed": (0, 4),
    "presence_penalty": (0.25, 0.5),
    "frequency_penalty": (0.25, 0.5),
    "stop": (["one", "two"], ["one", "three"]),
    "reasoning_effort": ("low", "high"),
    "reasoning_budget": (1024, 2048),
    "logprobs": (1, 2),
    "output": (_schema("city"), _schema("country")),
}
_SETTINGS: dict[str, tuple[Json, Json]] = {
    **{f"`{name}`": ({name: one}, {name: other}) for name, (one, other) in _VALUES.items()},
    "`temperature=0`": ({}, {"temperature": 0}),
    "`seed=0`": ({}, {"seed": 0}),
    "`top_p` in place of `temperature`": ({"temperature": 0.5}, {"top_p": 0.5}),
    "one penalty in place of the other": ({"presence_penalty": 0.5}, {"frequency_penalty": 0.5}),
    "`tool_choice='none'`": ({"tools": _TOOLS}, {"tools": _TOOLS, "tool_choice": "none"}),
    "`tool_choice='required'`": ({"tools": _TOOLS}, {"tools": _TOOLS, "tool_choice": "required"}),
    "the tool in `tool_choice`": (
        {"tools": _TOOLS, "tool_choice": "first_tool"},
        {"tools": _TOOLS, "tool_choice": "second_tool"},
    ),
    "`parallel_tool_calls=False`": ({"tools": _TOOLS}, {"tools": _TOOLS, "parallel_tool_calls": False}),
    "a tool's `strict`": ({"tools": _TOOLS[:1]}, {"tools": [_TOOLS[0].replace(strict=True)]}),
    "the domains of `WebSearch`": (
        {"tools": [WebSearch(allowed_domains=["one.example"])]},
        {"tools": [WebSearch(allowed_domains=["two.example"])]},
    ),
}


class Sent(NamedTuple):
    """The requests of one call, each with its path, headers and body, and how the call ended."""

    requests: list[tuple[str, dict[str, str], bytes]]
    outcome: Outcome

    @property
    def text(self) -> str:
        return " ".join(f"{path} {body.decode(errors='replace')}" for path, _, body in self.requests)

    @property
    def wrong_refusal(self) -> str | None:
        if self.requests or isinstance(self.outcome, CapabilityError):
            return None
        return f"sends nothing, and gives {describe(self.outcome)} instead of a CapabilityError"


class Sender:
    """Calls one model in one way."""

    def __init__(self, llm: BaseLlm, way: Way, vendor: LoopbackVendor) -> None:
        self._llm = llm
        self._way = way
        self._vendor = vendor
        #: Headers that differ between equal calls, such as a request id. They are not compared.
        self._changing_headers: set[str] = set()

    def send(self, prompt: Any = "Hello", way: Way | None = None, **options: Any) -> Sent:
        self._vendor.requests.clear()
        self._vendor.play(_REFUSAL)
        outcome = self._llm.runtime.run(ask(self._llm, prompt, way or self._way, **options))
        requests = [
            (sent.path, {k: v for k, v in sent.headers.items() if k not in self._changing_headers}, sent.body)
            for sent in self._vendor.requests
        ]
        return Sent(requests, outcome)

    def findings(self) -> Iterator[Finding]:
        """Each part of a request that is tried, with what is wrong with it or `None`."""
        if self._way.name in ("embed", "rerank"):
            words = self._way.texts("Hello")
            if self._way.name == "rerank":
                words.append("Hello query")
            yield "the texts", _missing(self.send(), words)
            return
        for (_, one, _), (_, other, _) in zip(self.send().requests, self.send().requests, strict=False):
            self._changing_headers.update(name for name in one if one[name] != other.get(name))
        for what, (options, text) in _TEXTS.items():
            yield what, _missing(self.send(**options), text.split())
        yield "the order of turns", self._misordered()
        pairs = _CONTENT if self._way.name == "count_tokens" else _CONTENT | _SETTINGS
        for what, (one_call, other_call) in pairs.items():
            yield what, _alike(self.send(**one_call), self.send(**other_call))
        if self._way == STREAMED and any(shape.reads_streams() for shape in getattr(self._llm, "shapes", ())):
            yield "asking for a stream", _alike(self.send(), self.send(way=PLAIN))
        later = self.send().text
        if any(word in later for word in ("first_tool", "turn1", "system1")):
            yield "a later call", "has parts of an earlier one; keep a call's state off `self`"

    def _misordered(self) -> str | None:
        """Only the earlier turns are compared, since some vendors take the last one in a field of its own."""
        turns = [Message.user("turn1"), Message.assistant("Hi"), Message.user("turn2"), Message.assistant("Hi")]
        text = self.send([*turns, _HELLO]).text
        return "is reversed" if text.find("turn1") > text.find("turn2") >= 0 else None


def _missing(sent: Sent, words: list[str]) -> str | None:
    absent = [word for word in words if word not in sent.text]
    return sent.wrong_refusal or (f"{absent[0]!r} is not in the request" if sent.requests and absent else None)


def _alike(one: Sent, other: Sent) -> str | None:
    is_ignored = one.requests and one.requests == other.requests
    return one.wrong_refusal or other.wrong_refusal or ("changes nothing in the request" if is_ignored else None)


def with_each_secret_changed(opts: Json, secret: str) -> Iterator[tuple[str, Json]]:
    """For each option that holds `secret`: its name, and `opts` with another secret there."""
    for name, value in opts.items():
        if isinstance(value, dict):
            for inner_name, changed in with_each_secret_changed(value, secret):
                yield f"{name}.{inner_name}", opts | {name: changed}
        elif isinstance(value, str) and secret in value:
            yield name, opts | {name: value.replace(secret, secret[::-1])}
