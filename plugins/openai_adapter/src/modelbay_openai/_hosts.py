"""Where a model is served: the URLs, the credentials and what the server takes. Either API runs on any host."""

from collections.abc import Mapping
from typing import Any

from modelbay import Capabilities, ModelNotFoundError
from modelbay.wire import Auth, HttpLlm, KeyAuth, path_segment, required

from ._models import Caching, caching_of, capabilities_of
from ._options import AzureOptions, CompatibleOptions, FamilyOptions, OpenAiOptions, ServerOptions

CHAT_PATH = "chat/completions"
_LISTED_MODELS = 20


class Host:
    """A server that promises nothing beyond the protocol.

    Attributes:
        first_party: Whether the server is OpenAI's own, which takes every field of the protocol and no others.
        store: What to tell the vendor about keeping the request, or `None` to say nothing.
        reasoning_field: The field of an assistant message that takes its reasoning back, `as-received` or `omit`.
        cache_control: Whether the server takes Anthropic's cache marks.
    """

    first_party = False
    store: bool | None = None
    reasoning_field = "as-received"
    cache_control = False
    caching: Caching | None = None
    reasoning_summary: str | None = None
    transcription_model: str | None = None

    def __init__(self, model: str, options: ServerOptions) -> None:
        self.model = self.base_model = model
        self.base_url = options.base_url
        self.auth: Auth = KeyAuth(options.api_key)
        self.headers: Mapping[str, str] = {}
        self.capabilities = Capabilities()

    def url(self, path: str) -> str:
        return f"{self.base_url}/{path}"

    def realtime_url(self) -> str:
        return self.url("realtime")

    async def probe(self, llm: HttpLlm[Any]) -> str:
        try:
            listing = await llm.fetch("GET", self.url("models"))
        except ModelNotFoundError as error:
            error.reworded(f"the server has no list of models; check that `base_url` includes /v1 ({error.message})")
            raise
        entries = listing if type(listing) is list else required(listing, "data", list)
        served = [required(entry, "id", str, "data[]") for entry in entries]
        aliases = [alias for entry in entries for alias in entry.get("aliases") or ()]
        # Ollama lists a name with its tag, and Google with its collection.
        if {self.model, f"{self.model}:latest", f"models/{self.model}"}.isdisjoint([*served, *aliases]):
            more = f" and {len(served) - _LISTED_MODELS} more" if len(served) > _LISTED_MODELS else ""
            names = ", ".join(served[:_LISTED_MODELS]) or "nothing"
            raise llm.clean(ModelNotFoundError(f"the server does not list {self.model!r}; it serves {names}{more}"))
        return "the server lists the model"


class _FamilyHost(Host):
    def __init__(self, model: str, options: FamilyOptions) -> None:
        super().__init__(model, options)
        self.store = options.store
        self.reasoning_summary = options.reasoning_summary
        self.transcription_model = options.transcription_model


class CompatibleHost(_FamilyHost):
    def __init__(self, model: str, options: CompatibleOptions) -> None:
        super().__init__(model, options)
        self.reasoning_field = options.reasoning_field
        self.cache_control = options.cache_control


class _FirstPartyHost(_FamilyHost):
    first_party = True

    def __init__(self, model: str, options: FamilyOptions, base_model: str) -> None:
        super().__init__(model, options)
        self.base_model = base_model
        self.caching = caching_of(base_model)
        self.capabilities = capabilities_of(base_model)


class OpenAiHost(_FirstPartyHost):
    def __init__(self, model: str, options: OpenAiOptions) -> None:
        super().__init__(model, options, model)
        scope = {"openai-organization": options.organization, "openai-project": options.project}
        self.headers = {name: value for name, value in scope.items() if value}

    async def probe(self, llm: HttpLlm[Any]) -> str:
        required(await llm.fetch("GET", self.url(f"models/{path_segment(self.model, ':')}")), "id", str)
        return "the key may use the model"


class AzureHost(_FirstPartyHost):
    def __init__(self, model: str, options: AzureOptions) -> None:
        super().__init__(model, options, options.base_model or model)
        if options.auth != "bearer":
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
