"""Scripted models on a virtual clock, for tests that say exactly when each request is sent."""

import asyncio
from functools import partial

import modelbay as mb
from modelbay.testing import Answer, FakeLlm, isolated_registry
from support.routes import result_of

SILENT = 10**6
DOWN, BAD_KEY, SPENT = mb.ServerError("down"), mb.AuthenticationError("no"), mb.QuotaError("spent")
BUSY = mb.ServerError("busy", retry_after=5)


class Stage:
    """The models a to d, as attributes. They have no retries, unless the keyword of that name gives other keys."""

    def __init__(self, runner, **keys):
        self.runner, self.loop = runner, runner.get_loop()
        self.scripts, self.sent = {}, []
        fakes = {name: FakeLlm(partial(self._reply, name), model=name) for name in "abcd"}
        entries = [{"name": n, "provider": "fake", "target": n, "retries": 0, **keys.get(n, {})} for n in fakes]
        self.registry = isolated_registry(entries, fakes=fakes)
        self.a, self.b, self.c, self.d = map(self.registry.get, fakes)

    def play(self, **scripts):
        """For each model a step, or a list whose last is repeated: seconds to an answer, an error or an `Answer`."""
        self.scripts |= {name: list(s) if isinstance(s, list) else [s] for name, s in scripts.items()}

    def teach(self, streamed=False, **seconds):
        """Give models a usual time."""
        self.play(**seconds)
        for name in seconds:
            self.call(self.registry.get(name), streamed)

    def start(self, llm, streamed=False, **options):
        """A call that goes on while the test waits, or makes others."""
        return self.loop.create_task(result_of(llm, streamed, **options))

    def wait(self, seconds):
        self.loop.run_until_complete(asyncio.sleep(seconds))

    def call(self, llm, streamed=False, **options):
        """Its `Result`, with the `seconds` that it took and the `timeline` of requests meanwhile, as in "a@0 b@1.5"."""
        began, earlier = self.loop.time(), len(self.sent)
        result = self.loop.run_until_complete(self.start(llm, streamed, **options))
        result.seconds = round(self.loop.time() - began, 2)
        result.timeline = " ".join(f"{name}@{round(at - began, 2):g}" for name, at in self.sent[earlier:])
        return result

    @property
    def health(self):
        """That of a."""

        async def read():
            return self.registry.health()[0]

        return self.loop.run_until_complete(read())

    def _reply(self, name, request):
        self.sent.append((name, self.loop.time()))
        script = self.scripts.get(name, [0])
        step = script.pop(0) if len(script) > 1 else script[0]
        return Answer(name, delay=step) if isinstance(step, int | float) else step
