"""Random nested routes, faults and callers. Every word that the vendor sends names the request that it answers."""

import asyncio
import contextlib
import itertools
import random
from collections import Counter

import pytest

import modelbay as mb
from modelbay.testing import Answer, Canned, FakeLlm
from support.routes import STALL, breaks_after, chunk, fails, says, until

NAMES = "abcd"
MOST_RETRIES = 2


class Faults:
    def __init__(self, seed):
        self.seed = seed
        self.serial = itertools.count()
        self.asked = Counter()
        self.stalled = []

    def __call__(self, request):
        who = request.json["messages"][0]["content"], request.json["model"]
        self.asked[who] += 1
        rng = random.Random(f"{self.seed} {who} {self.asked[who]}")
        words = [f"{who[1]}{next(self.serial)} "] * 3
        pace = {"delay": rng.choice([0, 0, 0.005, 0.02]), "gap": rng.choice([0, 0.003])}
        reply = rng.choice(
            [
                *[says(*words, **pace)] * 6,
                says("", **pace),
                says(*words, finish="melted", **pace),
                breaks_after(*words[: rng.randrange(3)], end=rng.choice(["cut", "reset", "finish", "stall"]), **pace),
                breaks_after(*words, **pace),
                Canned.events([chunk(words[0]), {"error": {"message": "overloaded", "code": 503}}], **pace),
                fails(rng.choice([400, 401, 404]), **pace),
                *[fails(500, **pace)] * (1 if self.seed % 3 else 60),  # every third seed is an outage
                fails(429, retry_after=rng.choice([0, 0.01, 60])),
                Canned(end="reset"),
                STALL,
            ]
        )
        reply = reply if isinstance(reply, Canned) else reply(request)
        if reply.end == "stall":
            self.stalled.append(request)
        return reply


class Routes:
    """Grows a route. `paths` counts the ways to each model."""

    def __init__(self, rng, registry):
        self.rng = rng
        self.leaves = {name: mb.RetryLlm(registry.get(name), rng.randint(0, 1), backoff=0.002) for name in NAMES}
        self.paths = Counter()
        self.limiters = []

    def grow(self, depth):
        rng = self.rng
        if depth == 0 or (depth < 3 and rng.random() < 0.2):
            name = rng.choice(NAMES)
            self.paths[name] += 1
            return self.leaves[name]
        kind = rng.choice(["fallback", "fallback", "hedge", "hedge", "balance", "router", "retry", "limits"])
        if kind == "retry":
            return mb.RetryLlm(self.grow(depth - 1), rng.randint(0, MOST_RETRIES), backoff=0.002, timeout=0.3)
        if kind == "limits":
            limits = mb.Limits(concurrency=rng.randint(1, 3), tokens_per_minute=rng.choice([None, 10**6]))
            self.limiters.append(mb.Limiter(limits))
            limiter = self.limiters[-1]
            return mb.LimitedLlm(self.grow(depth - 1), limiter)
        members = [self.grow(depth - 1) for _ in range(rng.randint(2, 3))]
        if kind == "hedge":
            return mb.HedgeLlm(members, rng.choice([0, 0.004, 0.02]))
        if kind == "balance":
            return mb.BalanceLlm({member: rng.randint(1, 3) for member in members}, cooldown=0.01)
        if kind == "router":
            return mb.RouterLlm(dict(zip("012", members, strict=False)), lambda r: str(int(r.messages[0].text) % 2))
        return mb.FallbackLlm(members)


async def check_call(route, number, rng):
    streamed, leaves_early, timeout = rng.random() < 0.7, rng.random() < 0.15, rng.choice([0.01, 0.4, 0.4, 0.4])
    shown = ""
    try:
        if streamed:
            async with contextlib.aclosing(route.astream(str(number), timeout=timeout)) as stream:
                async for event in stream:
                    if isinstance(event, mb.TextDelta):
                        shown += event.text
                        assert len(set(shown.split())) == 1
                        if leaves_early:
                            return
            assert event.text == shown
        response = event if streamed else await route.agenerate(str(number), timeout=timeout)
    except mb.CallError as error:
        assert not shown or error.partial.text == shown  # noqa: PT017
        assert "ok" not in [attempt.outcome for attempt in error.attempts]  # noqa: PT017
        return
    (served,) = [attempt for attempt in response.attempts if attempt.outcome == "ok"]
    word = response.text.split()[0]
    assert response.text.split() == [word] * 3
    assert word[0] == served.name


@pytest.mark.parametrize("seed", range(30))
async def test_output_has_one_source_and_nothing_is_left_behind(vendor, models, boot, caplog, seed):
    rng, faults = random.Random(seed), Faults(seed)
    vendor.play(faults)
    tasks = asyncio.all_tasks()
    async with boot([models.entry(name, timeout={"total": 0.1, "idle": 0.05}) for name in NAMES]) as registry:
        routes = Routes(rng, registry)
        route = routes.grow(3)
        calls = [asyncio.create_task(check_call(route, n, random.Random(rng.random()))) for n in range(12)]
        for call in rng.sample(calls, 3):
            asyncio.get_running_loop().call_later(rng.uniform(0, 0.04), call.cancel)
        await asyncio.wait(calls)
        for call in calls:
            assert call.cancelled() or call.result() is None
        assert asyncio.all_tasks() == tasks
        await until(lambda: all(request in vendor.hung_up for request in faults.stalled))
        for limiter in routes.limiters:
            slow = mb.LimitedLlm(FakeLlm(Answer("Hi", delay=0.01)), limiter)
            responses = await asyncio.gather(*(slow.agenerate("Hi") for _ in range(limiter.limits.concurrency)))
            attempts = [response.attempts[0] for response in responses]
            assert max(a.started for a in attempts) < min(a.started + a.seconds for a in attempts)  # every slot is free
        # Each hedge branch may make one try; beyond that, a model has one budget however deep it is.
        assert all(count <= MOST_RETRIES + routes.paths[name] for (_, name), count in faults.asked.items())
    await until(lambda: vendor.open_connections == 0)
    assert not [record for record in caplog.records if record.name == "asyncio"]
