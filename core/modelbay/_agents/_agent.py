"""An agent: an instruction, and a model of its own or an ancestor's."""

from __future__ import annotations

import threading
from collections.abc import AsyncGenerator, Callable, Generator, Iterable, Iterator
from typing import Protocol, Self, Unpack

from modelbay._calls import BaseLlm, Tags
from modelbay._values import (
    LlmRequest,
    LlmResponse,
    Message,
    Prompt,
    RequestOptions,
    Settings,
    StreamEvent,
    UsageError,
    as_request,
    suggestion,
)


class Models(Protocol):
    """What agents need of an `LlmRegistry`."""

    def get(self, name: str) -> BaseLlm: ...

    def hint(self, name: str) -> str: ...

    def __contains__(self, name: str) -> bool: ...


class LlmAgent:
    """Answers under its instruction. It runs no tools and never hands over to a sub-agent.

    Args:
        name: What `find` and `AgentTree` know it by.
        instruction: The first system message of each request.
        model: A model, a name, or a function that gives a model on first use. Without it, the nearest ancestor's.
        sub_agents: The agents below it. An agent can have only one parent.
        description: What it is for, for code that chooses among agents. It is not sent.
        settings: Defaults for this agent's requests. Sub-agents do not inherit them.
        registry: Resolves names, here and in the sub-agents.

    Raises:
        UsageError: `model` or a sub-agent is of the wrong type, or a sub-agent has a parent already.
    """

    def __init__(
        self,
        name: str,
        instruction: str = "",
        *,
        model: BaseLlm | str | Callable[[], BaseLlm] | None = None,
        sub_agents: Iterable[LlmAgent] = (),
        description: str = "",
        settings: Settings | None = None,
        registry: Models | None = None,
    ) -> None:
        if not (isinstance(model, BaseLlm | str | None) or callable(model)):
            raise UsageError(f"the model of the agent {name!r} is a BaseLlm or a name, not {type(model).__name__}")
        self.name = name
        self.instruction = instruction
        self.model = model
        self.sub_agents = tuple(sub_agents)
        self.description = description
        self.settings = settings
        self.parent: LlmAgent | None = None
        self._registry = registry
        self._llm: BaseLlm | None = None
        self._lock = threading.RLock()
        for child in self.sub_agents:
            if not isinstance(child, LlmAgent):
                raise UsageError(f"the sub-agents of {name!r} are LlmAgent objects, not {type(child).__name__}")
            if child.parent is not None:
                raise UsageError(f"{child.name!r} is already a sub-agent of {child.parent.name!r}; make another")
        for child in self.sub_agents:
            child.parent = self

    @property
    def llm(self) -> BaseLlm:
        """The model, looked up on first use. If that fails, it raises as `resolve` does, and tries again next time."""
        if self._llm is None:
            with self._lock:
                if self._llm is None:
                    self._llm = self._find_model()
        return self._llm

    def resolve(self) -> Self:
        """Look up the models of this agent and all below it now, so that a mistake shows at boot.

        A model that is given as a function is left until its first use.

        Returns:
            This agent.

        Raises:
            UnknownModelError: The registry lacks a name.
            UsageError: An agent has no model, or has a name and no registry.
        """
        for agent in self.walk():
            model = next((above.model for above in agent._lineage() if above.model), None)
            if not callable(model):
                _ = agent.llm
        return self

    def walk(self) -> Iterator[LlmAgent]:
        """This agent and all below it, parents first."""
        yield self
        for child in self.sub_agents:
            yield from child.walk()

    def find(self, name: str) -> LlmAgent:
        """The agent called `name`: this one, or one below it.

        Raises:
            UsageError: No agent has that name, or several have.
        """
        return AgentTree([self])[name]

    def generate(
        self,
        prompt: Prompt,
        *,
        timeout: float | None = None,
        tags: Tags | None = None,
        **options: Unpack[RequestOptions],
    ) -> LlmResponse:
        """As `BaseLlm.generate`, with the instruction as the first system message."""
        return self.llm.generate(self._request(prompt, options), timeout=timeout, tags=tags)

    async def agenerate(
        self,
        prompt: Prompt,
        *,
        timeout: float | None = None,
        tags: Tags | None = None,
        **options: Unpack[RequestOptions],
    ) -> LlmResponse:
        """`generate`, for async code."""
        return await self.llm.agenerate(self._request(prompt, options), timeout=timeout, tags=tags)

    def stream(
        self,
        prompt: Prompt,
        *,
        timeout: float | None = None,
        tags: Tags | None = None,
        **options: Unpack[RequestOptions],
    ) -> Generator[StreamEvent, None, None]:
        """As `BaseLlm.stream`, with the instruction as the first system message."""
        return self.llm.stream(self._request(prompt, options), timeout=timeout, tags=tags)

    def astream(
        self,
        prompt: Prompt,
        *,
        timeout: float | None = None,
        tags: Tags | None = None,
        **options: Unpack[RequestOptions],
    ) -> AsyncGenerator[StreamEvent, None]:
        """`stream`, for async code."""
        return self.llm.astream(self._request(prompt, options), timeout=timeout, tags=tags)

    def __repr__(self) -> str:
        return f"<LlmAgent name={self.name!r} model={self.model!r}>"

    def _request(self, prompt: Prompt, options: RequestOptions) -> LlmRequest:
        request = as_request(prompt, options)
        if self.instruction:
            request = request.replace(messages=(Message.system(self.instruction), *request.messages))
        return request.with_defaults(self.settings) if self.settings else request

    def _find_model(self) -> BaseLlm:
        if isinstance(self.model, BaseLlm):
            return self.model
        if callable(self.model):
            return self.model()
        for agent in self._lineage():
            if self.model and agent._registry is not None:
                return agent._registry.get(self.model)
            if not self.model and agent.model:
                return agent.llm
        if self.model:
            raise UsageError(f"the agent {self.name!r} names {self.model!r}, but has no `registry` to find it in")
        raise UsageError(f"the agent {self.name!r} has no model, and no ancestor has one. Give one of them a `model`")

    def _lineage(self) -> Iterator[LlmAgent]:
        agent: LlmAgent | None = self
        while agent is not None:
            yield agent
            agent = agent.parent


class AgentTree:
    """Agents by name: `tree["summariser"]`. Iterating gives every agent, parents first.

    Indexing raises `UsageError` for a name that no agent has, or that several have.

    Attributes:
        roots: The agents that have no `LlmAgent` above them to inherit from.
    """

    def __init__(self, roots: Iterable[LlmAgent] = ()) -> None:
        self.roots = tuple(roots)
        self._by_name: dict[str, list[LlmAgent]] = {}
        for agent in self:
            self._by_name.setdefault(agent.name, []).append(agent)

    def __iter__(self) -> Iterator[LlmAgent]:
        return (agent for root in self.roots for agent in root.walk())

    def __contains__(self, name: str) -> bool:
        return name in self._by_name

    def __getitem__(self, name: str) -> LlmAgent:
        found = self._by_name.get(name)
        if not found:
            hint = suggestion(name, self._by_name) or f"The agents are: {', '.join(self._by_name) or 'none'}."
            raise UsageError(f"there is no agent called {name!r}. {hint}")
        if len(found) > 1:
            raise UsageError(f"{len(found)} agents are called {name!r}; use `find` on the parent of one, or `roots`")
        return found[0]
