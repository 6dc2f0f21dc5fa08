"""What Chat Completions and the Responses API share."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, Literal
from urllib.parse import urlsplit

import modelbay
from modelbay import Delta, LlmRequest, LlmResponse, Media, Message, ToolResult
from modelbay.wire import Json

from ._bodies import Fields
from ._clients import Client
from ._errors import ApiError, unsupported
from ._schemas import MAX_TOOL_VALUES, objects_within_limits

_INNER_DOMAINS = (".localhost", ".local", ".internal", ".lan", ".svc", ".corp", ".home.arpa")


class Tagged(Fields, kw_only=True):
    """The fields of every request."""

    model: str
    user: str | None = None
    metadata: dict[str, str] = {}

    def tags(self, client: Client) -> Mapping[str, str] | None:
        return {**self.metadata, **({"user": self.user} if self.user else {}), **client.tags} or None


class GenerationFields(Tagged, kw_only=True):
    stream: bool = False
    temperature: float | None = None
    top_p: float | None = None
    tools: list[Json] = []
    tool_choice: str | Json | None = None
    parallel_tool_calls: bool | None = None
    top_logprobs: int | None = None
    prompt_cache_key: str | None = None
    safety_identifier: str | None = None
    store: bool = False
    service_tier: Literal["auto", "default"] = "auto"

    def tags(self, client: Client) -> Mapping[str, str] | None:
        self.user = self.user or self.safety_identifier
        return super().tags(client)


class Generation(ABC):
    """One request to either API, and the writer of its reply.

    Attributes:
        fields: The request as the client wrote it.
        request: The same for modelbay, but without its `output`, which may be slow to check.
        response_format: That output, in the form of Chat Completions.
        format_param: The field that the client wrote it in.
    """

    fields: GenerationFields
    request: LlmRequest
    response_format: Json | None
    format_param: str

    @abstractmethod
    def whole(self, response: LlmResponse) -> Json:
        """The reply to a plain request."""

    @abstractmethod
    def events(self, deltas: Sequence[Delta]) -> bytes:
        """The events for the deltas that have arrived since the last time."""

    @abstractmethod
    def last_events(self, response: LlmResponse) -> bytes:
        """The rest of the stream. Tool calls are sent here, whole, since their ids carry the turn's signatures."""

    @abstractmethod
    def error_events(self, error: ApiError) -> bytes:
        """The end of a stream that has broken."""


def make_request(fields: GenerationFields, messages: list[Message], tools: list[Any], **more: Any) -> LlmRequest:
    if fields.store:
        raise unsupported("store", "the gateway keeps nothing, so send the whole conversation each time")
    objects_within_limits(fields.tools, MAX_TOOL_VALUES, "tools")
    for message in messages:
        for part in message.parts:
            if type(part) is Media:
                _check_url(part.url)
            elif type(part) is ToolResult:
                for media in part.media:
                    _check_url(media.url)
    # Many clients always send these values, which change nothing and which some models would refuse.
    return LlmRequest(
        messages,
        tools=tools,
        temperature=fields.temperature,
        top_p=None if fields.top_p == 1 else fields.top_p,
        parallel_tool_calls=False if fields.parallel_tool_calls is False and tools else None,
        cache_key=fields.prompt_cache_key,
        **more,
    )


def _check_url(url: str | None) -> None:
    """Refuse a URL that may be internal (SSRF): the upstream server would fetch it from inside its own network."""
    if url is None:
        return
    try:
        parts = urlsplit(url)
        host = (parts.hostname or "").rstrip(".")
    except ValueError:
        host = ""
    # No top-level domain starts with a digit, which rules out addresses in every form, such as 127.1 or 0x7f.0x1.
    is_name = "." in host and ":" not in host and host.rpartition(".")[2][:1].isalpha()
    is_public_name = is_name and not host.endswith(_INNER_DOMAINS)
    if not (is_public_name and parts.scheme == "https" and "\\" not in url and "@" not in parts.netloc):
        raise unsupported("url", "media is a data: URL, or an https URL with a public host name")


def logprob_fields(token: modelbay.TokenLogprob, *, is_alternative: bool = False) -> Json:
    # JSON has no minus infinity, and this is what OpenAI writes for it.
    fields = {"token": token.token, "logprob": max(token.logprob, -9999.0), "bytes": list(token.token.encode())}
    if not is_alternative:
        fields["top_logprobs"] = [logprob_fields(other, is_alternative=True) for other in token.top]
    return fields


def runs(deltas: Sequence[Delta]) -> list[tuple[bool, str]]:
    """Deltas that arrived together, joined. Each run has whether it is reasoning, and its text."""
    joined: list[tuple[bool, list[str]]] = []
    for delta in deltas:
        if isinstance(delta, modelbay.ToolCallDelta):
            continue
        is_reasoning = type(delta) is modelbay.ReasoningDelta
        if not joined or joined[-1][0] != is_reasoning:
            joined.append((is_reasoning, []))
        joined[-1][1].append(delta.text)
    return [(is_reasoning, "".join(texts)) for is_reasoning, texts in joined]
