"""A model on Bedrock: Converse for generation, `invoke` for embeddings, and Rerank."""

import re
from collections.abc import Awaitable
from functools import cached_property
from urllib.parse import urlsplit

from yarl import URL

from modelbay import (
    AuthenticationError,
    Call,
    CapabilityError,
    ContextLengthError,
    Embeddings,
    EmbedRequest,
    InvalidRequestError,
    LlmRequest,
    LlmResponse,
    Media,
    Message,
    Ranked,
    Ranking,
    Reasoning,
    RerankRequest,
    Secret,
    UnavailableError,
    Usage,
)
from modelbay.wire import (
    HttpLlm,
    HttpResponse,
    Json,
    KeyAuth,
    drift,
    encode,
    optional,
    parse_json,
    path_segment,
    read_body,
    required,
)
from modelbay_anthropic import OutputPlan

from ._frames import EventStreamFraming
from ._grounding import with_steps
from ._media import media_format
from ._models import PROFILES, BedrockProfile, foundation_model
from ._options import BedrockOptions
from ._request import converse_body
from ._retrieval import check_length, embedding_body, read_embeddings, read_ranks, rerank_body
from ._shape import ConverseShape

#: For each prefix of a region's name, the AWS partition and its DNS suffix. The first match wins.
_PARTITIONS = {
    "cn-": ("aws-cn", "amazonaws.com.cn"),
    "eusc-": ("aws-eusc", "amazonaws.eu"),
    "us-gov-": ("aws-us-gov", "amazonaws.com"),
    "": ("aws", "amazonaws.com"),
}
_CANNOT_COUNT = re.compile(r"count\w* ?tokens", re.IGNORECASE)
_COUNTED = ("messages", "system", "toolConfig", "additionalModelRequestFields")
#: No model refuses a text this short for its length.
_SHORT_TEXT = 500


class BedrockLlm(HttpLlm[BedrockOptions]):
    """A model on Bedrock.

    Args:
        model: A model id, an inference profile or an ARN.
        options: The entry's validated `opts`.

    Raises:
        ValueError: The option `base_model` is no model id.
    """

    shapes = (ConverseShape,)
    framing = EventStreamFraming
    profiles = PROFILES
    profile: BedrockProfile
    reserved_fields = frozenset({"modelId", "messages"})

    def __init__(self, model: str, options: BedrockOptions) -> None:
        super().__init__(model, options)
        self._foundation = foundation_model(options.base_model or model)
        if options.base_model and not self._foundation:
            raise ValueError("`base_model` is a model's id, such as anthropic.claude-sonnet-4-6")
        self._partition, suffix = next(
            known for start, known in _PARTITIONS.items() if options.region.startswith(start)
        )
        self._base_url = options.base_url or f"https://bedrock-runtime.{options.region}.{suffix}"
        self._rerank_url = (options.base_url or f"https://bedrock-agent-runtime.{options.region}.{suffix}") + "/rerank"
        self._segment = path_segment(model)
        self.auth = KeyAuth(options.api_key)
        if options.access_key_id or options.default_chain:
            from ._signing import Signer

            proxy = options.proxy
            self.auth = Signer(options, proxy.reveal() if isinstance(proxy, Secret) else proxy)

    @property
    def base_model(self) -> str:
        return self._foundation or self.model

    @cached_property
    def valid_call_id(self) -> re.Pattern[str]:  # type: ignore[override]
        return re.compile(self.profile.call_id_pattern)

    @cached_property
    def origin(self) -> str:
        """One host serves many makers, and none takes another's reasoning."""
        maker = self._foundation.partition(".")[0] if self._foundation else self.model.rpartition("/")[2]
        return f"{self.policy.provider or 'bedrock'}@{urlsplit(self._base_url).netloc}/{maker}"

    def url(self, streaming: bool) -> str:
        return f"{self._base_url}/model/{self._segment}/{'converse-stream' if streaming else 'converse'}"

    def body(self, request: LlmRequest, streaming: bool) -> Json:
        has_extra_tools = any("toolConfig" in fields for fields in self.extra_fields(request))
        return converse_body(request, self.profile, has_extra_tools=has_extra_tools)

    def takes_back(self, reasoning: Reasoning) -> bool:
        taken = self.profile.past_reasoning
        return reasoning.state is not None and (taken == "all" or (taken == "signed" and bool(reasoning.state.data)))

    def takes_file(self, media: Media) -> bool:
        return self.profile.text_documents and media_format(media) is not None

    def send_request(self, request: LlmRequest, call: Call) -> Awaitable[LlmResponse]:
        if request.output is None:
            return self._converse(request, call)
        return OutputPlan(request, self.profile).send(self._converse, call)

    async def _converse(self, request: LlmRequest, call: Call) -> LlmResponse:
        return with_steps(await super().send_request(request, call), self.profile)

    async def count_input_tokens(self, request: LlmRequest, call: Call) -> int:
        request = OutputPlan(request, self.profile).request
        if request.output is not None:
            raise CapabilityError("Bedrock cannot count the tokens of a native `output` schema; count without it")
        body = self.whole_body(request, call)
        counted = {"input": {"converse": {key: body[key] for key in _COUNTED if key in body}}}
        # Tokens are counted by foundation models, and not by the inference profiles in front of them.
        url = f"{self._base_url}/model/{path_segment(self.base_model)}/count-tokens"
        try:
            return required(await self.fetch("POST", url, counted, call=call), "inputTokens", int)
        except (AuthenticationError, InvalidRequestError, UnavailableError) as error:
            # The model cannot count, or the role may not ask it to. Neither says anything about inference.
            if _CANNOT_COUNT.search(error.message):
                raise CapabilityError(f"Bedrock counts no tokens for this model and role: {error.message}") from None
            raise

    async def probe(self) -> str | None:
        if self.capabilities.count_tokens is False:
            return None
        try:
            await self.count_input_tokens(LlmRequest([Message.user("Hello")]), Call(self.name))
        except CapabilityError:
            return None
        return "the model counted tokens"

    async def embed_batch(self, request: EmbedRequest, call: Call) -> Embeddings:
        async def read(response: HttpResponse, call: Call) -> Embeddings:
            counted = response.headers.get("x-amzn-bedrock-input-token-count", "")
            return read_embeddings(parse_json(await read_body(response, call)), counted, request, self.profile)

        url = URL(f"{self._base_url}/model/{self._segment}/invoke", encoded=True)
        while True:
            body = embedding_body(request, self.profile)
            try:
                return await self.exchange("POST", url, encode(body), read, call)
            except ContextLengthError:
                text = body.get("inputText", "")
                if not request.truncate or len(text) <= _SHORT_TEXT:
                    raise
            # Titan cannot cut a text itself, and has no public tokenizer.
            request = request.replace(texts=[text[: len(text) * 3 // 4]])
            await call.next_request(Usage(0, 0))

    async def rank_documents(self, request: RerankRequest, call: Call) -> Ranking:
        """A document's score does not depend on the others, so a long list is ranked in batches."""
        check_length((request.query, *request.documents), self.profile)
        arn = self.model
        if not arn.startswith("arn:"):
            arn = f"arn:{self._partition}:bedrock:{self.options.region}::foundation-model/{arn}"
        indices, size = range(len(request.documents)), self.profile.rerank_batch_documents
        ranks: list[Ranked] = []
        for start in indices[::size]:
            if start:
                await call.next_request(None)
            body = rerank_body(request.query, request.documents[start : start + size], request.top_n, arn)
            ranks += await self._rank_batch(body, indices[start : start + size], call)
        return Ranking(tuple(ranks))

    async def _rank_batch(self, body: Json, batch: range, call: Call) -> list[Ranked]:
        wanted = body["rerankingConfiguration"]["bedrockRerankingConfiguration"]["numberOfResults"]
        ranks: list[Ranked] = []
        while True:
            page = await self.fetch("POST", self._rerank_url, body, call=call)
            found = read_ranks(page, batch)
            ranks += found
            if len(ranks) >= wanted:
                return ranks
            token = optional(page, "nextToken", str)
            if not (token and found):
                raise drift("results", f"end after {len(ranks)} documents, not {wanted}", page)
            body = body | {"nextToken": token}
            await call.next_request(None)
