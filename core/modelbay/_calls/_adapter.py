"""The members of a model that an adapter implements or uses."""

import datetime
from collections.abc import Iterable
from contextlib import AbstractAsyncContextManager
from functools import cached_property
from typing import Any, ClassVar

from modelbay._runtime import Runtime
from modelbay._values import (
    CallError,
    Capabilities,
    CapabilityError,
    Embeddings,
    EmbedRequest,
    LiveConfig,
    LiveSession,
    LlmRequest,
    LlmResponse,
    OutputSchema,
    Profile,
    Ranking,
    Reply,
    Request,
    RerankRequest,
)

from ._call import Call
from ._observer import Observer
from ._policy import Policy
from ._profiles import ProfileTable
from ._redaction import clean


class Adapter:
    """Translates requests for one model. Retries, limits, timeouts and records are the endpoint's work.

    Attributes:
        model: The real model name, never an alias.
        policy: What the catalog says about this model.
    """

    #: The facts about this provider's models.
    profiles: ClassVar[ProfileTable[Profile]] = ProfileTable(Profile)
    #: The class that `new_reply` makes.
    reply_class: ClassVar[type[Reply]] = Reply

    def __init__(self, model: str) -> None:
        self.model = model
        self.policy = Policy()
        self.observers: tuple[Observer, ...] = ()

    @property
    def name(self) -> str:
        """The catalog's name for this model, or else the real one."""
        return self.policy.name or self.model

    @cached_property
    def runtime(self) -> Runtime:
        """Holds its connection pools and the event loop of its blocking calls. A registry's models share one."""
        return Runtime()

    @cached_property
    def capabilities(self) -> Capabilities:
        """What the adapter knows of this model, corrected by the catalog."""
        known = self.known_capabilities().overridden_by(self.profile.capabilities)
        return known.overridden_by(self.policy.capabilities or Capabilities())

    @property
    def base_model(self) -> str:
        """The name to look its profile up by. Override this where `model` may be a deployment's name."""
        return self.model

    @cached_property
    def profile(self) -> Any:
        """The row of `profiles` for this model, with the entry's `profile` on top. It is not final in `__init__`."""
        return self.profiles.lookup(self.base_model, self.policy.provider, self.policy.profile)

    @property
    def space(self) -> str:
        """Names the vector space of its embeddings."""
        return self.policy.space or self.base_model

    def __repr__(self) -> str:
        return f"<{type(self).__name__} name={self.name!r} model={self.model!r}>"

    async def complete(self, request: LlmRequest, call: Call) -> LlmResponse:
        """Make one attempt to answer. Retries, timeouts and records are not its job.

        Args:
            request: With the entry's default settings filled in.
            call: While `call.streaming`, pass deltas to `call.emit`. An adapter that emits none has its answer
                replayed as deltas.

        Raises:
            CallError: Its class decides whether the call is retried, and whether it falls back.
        """
        raise CapabilityError(f"this model cannot generate: {type(self).__name__} has no `complete` method")

    async def embed_batch(self, request: EmbedRequest, call: Call) -> Embeddings:
        """Make one request for the vectors of `request.texts`, which are within the profile's batch limits."""
        raise CapabilityError("this provider has no embeddings; use another model")

    async def rank_documents(self, request: RerankRequest, call: Call) -> Ranking:
        """Score the documents, in any order."""
        raise CapabilityError("this provider cannot rerank; use another model")

    async def count_input_tokens(self, request: LlmRequest, call: Call) -> int:
        """Ask the vendor how many input tokens `request` has, as `complete` would send it. Never guess."""
        raise CapabilityError("this provider has no way to count tokens")

    def with_fitted_tools(self, request: LlmRequest) -> LlmRequest:
        """`request` with the tools' names and schemas that `complete` would send. `count_input_tokens` gets this."""
        return request

    def known_capabilities(self) -> Capabilities:
        """What is known of `self.model`. Say `False` only where that is certain."""
        return Capabilities()

    def check_profile(self) -> None:
        """Raise a `ValueError` if the entry's `profile` does not fit this adapter. Boot calls this."""
        self.profiles.lookup(self.base_model, self.policy.provider, self.policy.profile)

    def retirement_date(self) -> datetime.date | None:
        """The day on which the vendor ends this model, if that is known."""
        profile: Profile = self.profile
        return profile.retires

    def check_capabilities(self, request: Request) -> None:
        """Raise a `CapabilityError` if `request` needs something that the model is known to lack."""
        lacking = self.capabilities.lacking(request)
        if lacking:
            raise CapabilityError(
                f"the model lacks {' and '.join(lacking)}, which this request needs. "
                "Use another model or, if that is wrong, state the entry's `capabilities`"
            )

    def rehearse(self, request: LlmRequest) -> None:
        """Validate `request` without sending it. Boot calls this to check an entry's `settings`."""
        self.check_capabilities(request)

    async def warm_up(self) -> None:
        """Get ready for a call, as by loading weights. Only the caller's `timeout` runs meanwhile, not the entry's."""
        return

    @property
    def origin(self) -> str:
        """Names the endpoint whose signatures this model accepts."""
        return self.policy.provider or type(self).__name__

    def new_reply(self, call: Call) -> Reply:
        """A `Reply` to collect this attempt's answer in. If the attempt fails, it becomes the error's `partial`."""
        call.reply = self.reply_class(
            self.model,
            self.origin,
            streaming=call.streaming,
            require_usage=self.policy.require_usage,
            profile=self.profile,
        )
        return call.reply

    def parse_output(self, response: LlmResponse, output: OutputSchema) -> Any:
        """Validate structured output. Override this to first undo a rewrite of the schema."""
        return output.parse(response.text)

    def values_to_redact(self) -> Iterable[str]:
        """What must never appear in an error. Extend this with tokens that the adapter obtains."""
        for secret in self.policy.secrets:
            yield from secret.values_to_redact()

    def clean(self, error: CallError) -> CallError:
        """Make an error safe to log: no secrets, no control characters, and no frames or causes that hold either."""
        return clean(error, list(self.values_to_redact()))

    def open_live(self, config: LiveConfig) -> AbstractAsyncContextManager[LiveSession]:
        """Open a live session, if the vendor has them."""
        raise no_live_sessions(self)

    async def probe(self) -> str | None:
        """Check, for free, that the model can be called: say how that is known, or raise a `CallError`.

        `None` means that there is no such check.
        """
        return None

    def close(self) -> None:
        """Release what the model holds besides its runtime's resources. The registry calls this."""
        return


def no_live_sessions(adapter: Adapter) -> CapabilityError:
    return CapabilityError(f"{adapter.name} ({adapter.model}) has no live sessions; use `stream`, or a live model")
