"""A model behind Converse."""

import re
from functools import cached_property
from urllib.parse import urlsplit

from modelbay import (
    Capabilities,
    LlmRequest,
    Reasoning,
    RejectedError,
    Secret,
    UnavailableError,
)
from modelbay.wire import HttpLlm, Json, KeyAuth, path_segment, required

from ._frames import EventStreamFraming
from ._models import Model
from ._options import BedrockOptions
from ._request import converse_body
from ._shape import ConverseShape

_DNS_SUFFIXES = {"cn": "amazonaws.com.cn", "eusc": "amazonaws.eu"}
_CANNOT_COUNT = re.compile(r"count\w* ?tokens", re.IGNORECASE)


class BedrockLlm(HttpLlm[BedrockOptions]):
    shapes = (ConverseShape,)
    framing = EventStreamFraming
    # Converse also allows dots and colons, which several of its models refuse.
    valid_call_id = re.compile(r"[A-Za-z0-9_-]{1,64}")
    reserved_fields = frozenset({"modelId", "messages"})

    def __init__(self, model: str, options: BedrockOptions) -> None:
        super().__init__(model, options)
        self._model = Model.named(options.base_model or model)
        if options.base_model and not self._model.maker:
            raise ValueError("`base_model` is a model's id, such as anthropic.claude-sonnet-4-6")
        if self._model.maker.startswith("moonshot"):  # its own ids look like `functions.name:0`
            self.valid_call_id = re.compile(r"[A-Za-z0-9_.:-]{1,64}")
        suffix = _DNS_SUFFIXES.get(options.region.partition("-")[0], "amazonaws.com")
        self._base_url = options.base_url or f"https://bedrock-runtime.{options.region}.{suffix}"
        self._segment = path_segment(model)
        self.auth = KeyAuth(options.api_key)
        if options.access_key_id or options.default_chain:
            from ._signing import Signer

            proxy = options.proxy
            self.auth = Signer(options, proxy.reveal() if isinstance(proxy, Secret) else proxy)

    def known_capabilities(self) -> Capabilities:
        return self._model.capabilities()

    @cached_property
    def origin(self) -> str:
        """One host serves many makers, and none takes another's reasoning."""
        host = urlsplit(self._base_url).netloc
        return f"{self.policy.provider or 'bedrock'}@{host}/{self._model.maker or self.model.rpartition('/')[2]}"

    def url(self, streaming: bool) -> str:
        return f"{self._base_url}/model/{self._segment}/{'converse-stream' if streaming else 'converse'}"

    def body(self, request: LlmRequest, streaming: bool) -> Json:
        return converse_body(request, self._model)

    def takes_back(self, reasoning: Reasoning) -> bool:
        return reasoning.state is not None and self._model.takes_back_reasoning(signed=bool(reasoning.state.data))

    async def probe(self) -> str | None:
        # Tokens are counted by foundation models, and not by the inference profiles in front of them.
        model = self._model
        segment = path_segment(f"{model.maker}.{model.name}") if model.maker else self._segment
        body = {"input": {"converse": {"messages": [{"role": "user", "content": [{"text": "Hello"}]}]}}}
        try:
            counted = await self.fetch("POST", f"{self._base_url}/model/{segment}/count-tokens", body)
        except (RejectedError, UnavailableError) as error:
            # The model cannot count, or the role may not ask it to. Neither says anything about inference.
            if _CANNOT_COUNT.search(error.message):
                return None
            raise
        required(counted, "inputTokens", int)
        return "the model counted tokens"
