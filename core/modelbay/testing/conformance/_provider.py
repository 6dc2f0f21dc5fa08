"""What holds for every provider, and the suite for one that runs its model in this process."""

import json
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any, ClassVar

import pytest

from modelbay._calls import BaseLlm
from modelbay._values import CatalogError, Json, LlmResponse, merged

from .._isolated import isolated_registry
from .._recording import Expected
from ._guard import Guard, guarded
from ._verdicts import PLAIN, STREAMED, ask, ask_at_once, describe, difference, missed_timeout, report, ways_of


class Bench:
    """Boots one entry of the provider at a time, under a guard, and closes them all at the end."""

    def __init__(self, suite: "ProviderConformance", opts: Json, guard: Guard, stack: ExitStack) -> None:
        self.entry = merged({"target": suite.target, "opts": opts, "retries": 0}, dict(suite.entry))
        self.guard = guard
        self._suite = suite
        self._stack = stack
        self._built: dict[str, BaseLlm] = {}

    def build(self, changes: Json | None = None) -> BaseLlm:
        """The adapter for the suite's entry with `changes`: the same instance for the same changes."""
        entry = merged(self.entry, changes or {})
        key = json.dumps(entry, sort_keys=True, default=str)
        if key not in self._built:
            self._built[key] = self.boot(entry)
        return self._built[key]

    def boot(self, entry: Json) -> BaseLlm:
        provider, plugins = self._suite.provider, self._suite.plugins
        catalog = {
            "providers": [provider],
            "plugins": [name for name in plugins if name != provider],
            "models": [{**entry, "name": "tested", "provider": provider}],
        }
        supplied = {name: plugin for name, plugin in plugins.items() if plugin is not None}
        return self._stack.enter_context(isolated_registry(catalog, plugins=supplied)).get("tested").primary

    def report_attempts(self, rule: str) -> None:
        report(rule, (("the adapter", attempt) for attempt in self.guard.attempts))


class ProviderConformance:
    """The checks of a provider's build."""

    #: The provider's name, as in a catalog.
    provider: ClassVar[str]
    #: The model to build, where a recording names none.
    target: str = "some-model"
    #: More keys of the catalog entry, such as `require_usage`.
    entry: Mapping[str, object] = {}
    #: Plugins to permit, by name: `None` for an installed one, or else the object with the hooks.
    #: Under the provider's own name, an object stands in for the installed provider.
    plugins: Mapping[str, object] = {}

    @contextmanager
    def _bench(self, opts: Json) -> Iterator[Bench]:
        with guarded() as guard, ExitStack() as stack:
            yield Bench(self, opts, guard, stack)

    def test_the_build_is_offline(self, bench: Bench) -> None:
        bench.guard.allowed = None
        try:
            bench.build()
        finally:
            bench.report_attempts("A build uses no network, program or ambient credential.")

    def test_an_unknown_option_fails_the_boot(self, bench: Bench) -> None:
        bench.build()
        with pytest.raises(CatalogError, match="no_such_option"):
            bench.build({"opts": {"no_such_option": 1}})


class InProcessConformance(ProviderConformance):
    """The suite for a provider that runs its model in this process. Set `provider` and `target`, and override `opts`.

    It calls the real model, which must be deterministic.
    """

    prompt: str = "What is the capital of France?"
    #: The keywords of each call.
    settings: Mapping[str, Any] = {"max_tokens": 8, "temperature": 0}

    def opts(self) -> Json:
        """The entry's `opts`."""
        return {}

    @pytest.fixture
    def bench(self) -> Iterator[Bench]:
        with self._bench(self.opts()) as bench:
            yield bench

    def test_a_stream_agrees_with_a_plain_call(self, bench: Bench) -> None:
        llm = bench.build()
        expected = self._alone(llm, self.prompt)
        streamed = llm.runtime.run(ask(llm, self.prompt, STREAMED, **self.settings))
        report("A stream gives the same answer as a plain call.", [("streamed", difference(streamed, expected))])
        bench.report_attempts("A call uses no network, program or ambient credential.")

    def test_one_instance_serves_concurrent_calls(self, bench: Bench) -> None:
        llm = bench.build()
        expected = {prompt: self._alone(llm, prompt) for prompt in (self.prompt, "Count from one to five.")}
        calls = [(prompt, way) for way in (PLAIN, STREAMED) for prompt in expected] * 2
        outcomes = zip(calls, ask_at_once(llm, calls, **self.settings), strict=True)
        report(
            "One instance serves many calls at once. Keep the state of a call off `self`.",
            ((prompt, difference(outcome, expected[prompt])) for (prompt, _), outcome in outcomes),
        )

    def test_a_timeout_ends_the_call(self, bench: Bench) -> None:
        llm = bench.build()
        self._alone(llm, self.prompt)  # loads the model
        report(
            "A timeout ends a call. Keep blocking work off the event loop, as BlockingLlm and in_thread do.",
            ((way.name, missed_timeout(llm, self.prompt, way, **self.settings)) for way in ways_of(llm)),
        )

    def _alone(self, llm: BaseLlm, prompt: str) -> Expected:
        outcome = llm.runtime.run(ask(llm, prompt, PLAIN, **self.settings))
        if not isinstance(outcome, LlmResponse):
            pytest.fail(f"A plain call raises {describe(outcome)}", pytrace=False)
        # A second call may find the first one's prompt in a cache.
        return Expected.of(outcome).replace(usage=outcome.usage and outcome.usage.replace(cached_tokens=None))
