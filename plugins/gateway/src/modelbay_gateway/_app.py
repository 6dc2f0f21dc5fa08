"""From an HTTP request to its reply."""

import logging
from collections.abc import Callable
from functools import partial

from aiohttp import web

import modelbay
from modelbay.wire import Json, encode

from ._bodies import BodyReader, parse
from ._chat import Chat
from ._clients import Client, Clients, OwnedLlm
from ._embeddings import EmbeddingFields, embed
from ._errors import ApiError, from_call_error
from ._generation import Generation
from ._options import GatewayOptions
from ._responses import Responses
from ._streams import relay, send

log = logging.getLogger("modelbay.gateway")

_GENERATIONS: dict[str, Callable[[bytes, Client], Generation]] = {"/chat/completions": Chat, "/responses": Responses}
_JSON = {"content-type": "application/json"}
#: A reply up to this size fits the socket's buffers, so no client can hold up its writing.
_SMALL_REPLY_BYTES = 32 << 10


class Gateway:
    """One worker's handler.

    Attributes:
        options: The plugin's `opts`. A reload replaces them.
        clients: The keys. A reload replaces them too.
        is_draining: Whether it has been told to stop.
    """

    def __init__(self, options: GatewayOptions, clients: Clients) -> None:
        self.options = options
        self.clients = clients
        self.is_draining = False
        self._bodies = BodyReader()

    async def handle(self, request: web.BaseRequest) -> web.StreamResponse:
        try:
            return await self._route(request)
        except Exception as error:
            told = _explain(None, error)
        reply = web.Response(status=told.status, body=encode({"error": told.fields()}), headers=_JSON | told.headers())
        if not request.content.is_eof():
            reply.force_close()  # the rest of the body is not worth reading
        return reply

    async def _route(self, request: web.BaseRequest) -> web.StreamResponse:
        method, path = request.method, request.path.removeprefix("/v1")
        if method in ("GET", "HEAD") and path in ("/healthz", "/readyz"):
            if path == "/readyz" and self.is_draining:
                raise ApiError(503, "the gateway is stopping", code="draining")
            return await self._reply(request, {"status": "ok"})
        client = self.clients.identify(request.headers)
        if method == "GET" and path == "/models":
            return await self._reply(request, {"object": "list", "data": list(map(_model_fields, client.names()))})
        if method == "GET" and path.startswith("/models/"):
            return await self._reply(request, _model_fields(client.model(path.removeprefix("/models/")).name))
        if method != "POST" or not (path in _GENERATIONS or path == "/embeddings"):
            known = "POST /v1/chat/completions, /v1/responses and /v1/embeddings, and GET /v1/models"
            raise ApiError(404, f"the gateway has {known}", code="unknown_url")
        body = await self._bodies.read(request, self.options.max_body_mb << 20, self.options.client_timeout)
        try:
            if path == "/embeddings":
                return await self._embed(request, parse(body, EmbeddingFields), client)
            return await self._generate(request, _GENERATIONS[path](body, client), client)
        finally:
            self._bodies.release(body)

    async def _generate(self, request: web.BaseRequest, generation: Generation, client: Client) -> web.StreamResponse:
        llm, tags = client.model(generation.fields.model), generation.fields.tags(client)
        asked = generation.request
        if generation.response_format is not None:
            asked = asked.replace(output=await client.schemas.read(generation.response_format, generation.format_param))
        if generation.fields.stream:
            events = llm.astream(asked, tags=tags)
            return await relay(request, generation, events, partial(_explain, llm), self.options.client_timeout)
        try:
            response = await llm.agenerate(asked, tags=tags)
        except modelbay.CallError as error:
            raise _explain(llm, error) from None
        return await self._reply(request, generation.whole(response))

    async def _embed(self, request: web.BaseRequest, fields: EmbeddingFields, client: Client) -> web.StreamResponse:
        llm = client.model(fields.model)
        try:
            document = await embed(fields, llm, client)
        except modelbay.CallError as error:
            raise _explain(llm, error) from None
        return await self._reply(request, document)

    async def _reply(self, request: web.BaseRequest, document: Json) -> web.StreamResponse:
        body = encode(document)
        if len(body) <= _SMALL_REPLY_BYTES:
            return web.Response(body=body, headers=_JSON)
        reply = web.StreamResponse(headers=_JSON)
        reply.content_length = len(body)
        await send(request, reply, body, self.options.client_timeout, is_last=True)
        return reply


def _explain(llm: OwnedLlm | None, error: Exception) -> ApiError:
    """What to tell the client. The log gets what an operator needs, and no text that might quote a prompt."""
    if isinstance(error, ApiError):
        return error
    if isinstance(error, modelbay.CallError):
        told = from_call_error(error, llm.hosts if llm else ())
        if llm is not None and told.status >= 500:
            tried = [(each.name, each.error_type, each.status, each.request_id) for each in error.attempts[-5:]]
            log.warning("a call to %r failed; the last attempts were %r", llm.name, tried)
        return told
    if isinstance(error, modelbay.UnknownModelError):
        return ApiError(404, "the model has left the catalog", code="model_not_found", param="model")
    if isinstance(error, modelbay.UsageError):
        return ApiError(400, str(error))
    if isinstance(error, RecursionError):
        return ApiError(400, "the request is nested too deeply")
    log.error("the gateway has a bug", exc_info=error)
    return ApiError(500, "the gateway failed", code="internal_error")


def _model_fields(name: str) -> Json:
    return {"id": name, "object": "model", "created": 0, "owned_by": "modelbay"}
