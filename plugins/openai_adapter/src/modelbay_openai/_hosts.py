"""Where a model is served: the URLs and the credentials. Either API runs on any host."""

from collections.abc import Mapping
from typing import Any

from modelbay import AuthenticationError, Call, Embeddings, EmbedRequest, ModelNotFoundError, Usage
from modelbay.wire import Auth, HttpLlm, KeyAuth, optional, path_segment, required

from ._embeddings import EmbeddingsReply, cut_to_fit, embeddings_body, read_embeddings
from ._errors import post
from ._options import AzureOptions, FamilyOptions, OpenAiOptions, ServerOptions

CHAT_PATH = "chat/completions"
_LISTED_MODELS = 20


class Host:
    """A server that promises nothing beyond the protocol.

    Attributes:
        store: What to tell the vendor about keeping the request, or `None` to say nothing.
    """

    store: bool | None = None
    reasoning_summary: str | None = None
    transcription_model: str | None = None

    def __init__(self, model: str, options: ServerOptions) -> None:
        self.model = self.base_model = model
        self.base_url = options.base_url
        self.auth: Auth = KeyAuth(options.api_key)
        self.headers: Mapping[str, str] = {}

    def url(self, path: str) -> str:
        return f"{self.base_url}/{path}"

    def native_url(self, path: str) -> str:
        """An endpoint of the server's own, which lies beside `/v1`."""
        return f"{self.base_url.removesuffix('/v1')}/{path}"

    def realtime_url(self) -> str:
        return self.url("realtime")

    async def embed(self, llm: HttpLlm[Any], request: EmbedRequest, call: Call) -> Embeddings:
        async def embed(batch: EmbedRequest) -> Embeddings:
            body = embeddings_body(self.model, batch, llm.profile)
            return read_embeddings(await post(llm, self.url("embeddings"), body, call, EmbeddingsReply))

        return await cut_to_fit(request, embed)

    async def probe(self, llm: HttpLlm[Any]) -> str | None:
        if llm.profile.model_list == "none":
            return None
        try:
            listing = await llm.fetch("GET", self.url("models"))
        except ModelNotFoundError as error:
            error.reworded(f"the server has no list of models; check that `base_url` includes /v1 ({error.message})")
            raise
        entries = listing if type(listing) is list else required(listing, "data", list)
        served = [required(entry, "id", str, "data[]") for entry in entries]
        aliases = [alias for entry in entries for alias in entry.get("aliases") or ()]
        # Ollama lists a name with its tag, Google with its collection, and OpenRouter without a variant such as :nitro.
        spellings = {self.model, f"{self.model}:latest", f"models/{self.model}", self.model.partition(":")[0]}
        if not spellings.isdisjoint([*served, *aliases]):
            return "the server lists the model"
        if llm.profile.model_list == "partial":
            return None
        more = f" and {len(served) - _LISTED_MODELS} more" if len(served) > _LISTED_MODELS else ""
        names = ", ".join(served[:_LISTED_MODELS]) or "nothing"
        raise llm.clean(ModelNotFoundError(f"the server does not list {self.model!r}; it serves {names}{more}"))


class FamilyHost(Host):
    """A host of this plugin's own providers, which have options for the Responses and Realtime APIs."""

    def __init__(self, model: str, options: FamilyOptions) -> None:
        super().__init__(model, options)
        self.store = options.store
        self.reasoning_summary = options.reasoning_summary
        self.transcription_model = options.transcription_model


class OllamaHost(FamilyHost):
    async def embed(self, llm: HttpLlm[Any], request: EmbedRequest, call: Call) -> Embeddings:
        # Its /v1/embeddings cuts a long text silently, and only its own endpoint can be told not to.
        body = {"model": self.model, "input": request.texts, "truncate": request.truncate}
        if request.dimensions is not None:
            body["dimensions"] = request.dimensions
        reply = await post(llm, self.native_url("api/embed"), body, call)
        vectors = required(reply, "embeddings", list)
        return Embeddings.of(vectors, Usage(optional(reply, "prompt_eval_count", int), 0))


class OpenAiHost(FamilyHost):
    def __init__(self, model: str, options: OpenAiOptions) -> None:
        super().__init__(model, options)
        self.base_model = _without_tuning(model)
        scope = {"openai-organization": options.organization, "openai-project": options.project}
        self.headers = {name: value for name, value in scope.items() if value}

    async def probe(self, llm: HttpLlm[Any]) -> str | None:
        try:
            required(await llm.fetch("GET", self.url(f"models/{path_segment(self.model, ':')}")), "id", str)
        except AuthenticationError as error:
            if "api.model.read" in error.message:  # a restricted key may call models that it may not look up
                return None
            raise
        return "the key may use the model"


class AzureHost(FamilyHost):
    def __init__(self, model: str, options: AzureOptions) -> None:
        super().__init__(model, options)
        self.base_model = _without_tuning(options.base_model or model)
        if options.api_key is None:
            from ._entra import EntraAuth

            self.auth = EntraAuth(options)
        elif options.auth != "bearer":
            self.auth = KeyAuth(options.api_key, "api-key", prefix="")
        self._version = options.api_version
        # `base_url` may stop at the host, at `/openai` or at `/v1`.
        url = options.base_url
        self._root = url.removesuffix("/v1") if url.endswith(("/v1", "/openai")) else f"{url}/openai"

    def url(self, path: str) -> str:
        if self._version in ("v1", "preview"):
            return f"{self._root}/v1/{path}" + ("?api-version=preview" if self._version == "preview" else "")
        deployment = f"/deployments/{path_segment(self.model)}" if path in (CHAT_PATH, "embeddings") else ""
        return f"{self._root}{deployment}/{path}?api-version={self._version}"

    def realtime_url(self) -> str:
        # The dated versions speak the beta protocol.
        return f"{self._root}/v1/realtime"

    async def probe(self, llm: HttpLlm[Any]) -> str:
        required(await llm.fetch("GET", self.url("models")), "data", list)
        return "the resource accepts the key; Azure does not list deployments"


def _without_tuning(model: str) -> str:
    """A fine-tune, named `ft:BASE:OWNER::ID`, is like its base model."""
    return model.split(":")[1] if model.startswith("ft:") else model
