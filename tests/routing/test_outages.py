"""The rules for outages, under default settings and on a virtual clock. Calls arrive at a steady rate."""

import asyncio
import itertools
import logging
import random
from collections import Counter
from typing import NamedTuple

import pytest

import modelbay as mb
from modelbay.testing import Answer, FakeLlm, isolated_registry
from support.clocks import in_virtual_time
from support.routes import result_of

FOR_EVER = 10**6


def answer(name, fault, latency):
    match fault:
        case None:
            return Answer(name, delay=latency)
        case "silent":
            return Answer(name, delay=FOR_EVER)
        case "cut":
            return Answer(name, mb.TruncatedStreamError("cut"), delay=latency)
    errors = {
        400: mb.InvalidRequestError("no", status=400),
        401: mb.AuthenticationError("no", status=401),
        402: mb.QuotaError("no", status=402),
        429: mb.RateLimitError("no", status=429, retry_after=3),
        503: mb.ServerError("no", status=503),
        "drift": mb.DriftError("no"),
    }
    return Answer(errors[fault], delay=0.005)


def healthy(at, number):
    return None


def between(start, end, fault):
    return lambda at, number: fault if start <= at < end else None


def after(start, fault):
    return between(start, FOR_EVER, fault)


def by_chance(share, fault, seed=1):
    dice = random.Random(seed)
    return lambda at, number: fault if dice.random() < share else None


class Ending(NamedTuple):
    number: int
    began: float
    waited: float
    result: object

    @property
    def by(self):
        return self.result.response and self.result.response.text


class World:
    """The members a, b, c... Each behaves as its function of the time and the call's number says."""

    def __init__(self, route, *behaviours, latency=0.05, more=(), **first_entry):
        self.names = "abcdefgh"[: len(behaviours)]
        latencies = latency if isinstance(latency, list) else [latency] * len(behaviours)
        self.asked = []
        fakes = dict(zip(self.names, map(self._fake, self.names, behaviours, latencies), strict=True))
        entries = [{"name": name, "provider": "fake", "target": name} for name in self.names]
        entries[0] |= first_entry
        if isinstance(route, str):
            route = {route: "a" if route == "alias" else list(self.names)}
        self.registry = isolated_registry([*entries, *more, {"name": "route", **route}], fakes=fakes)

    def _fake(self, name, behaviour, latency):
        def step(request):
            number = int(request.messages[0].text)
            self.asked.append((name, number))
            return answer(name, behaviour(asyncio.get_running_loop().time(), number), latency)

        return FakeLlm(step, model=name)

    async def call(self, number=0, name="route", *, at=0, streamed=False, timeout=2):
        loop = asyncio.get_running_loop()
        await asyncio.sleep(at - loop.time())
        began = loop.time()
        result = await result_of(self.registry.get(name), streamed, str(number), timeout=timeout)
        return Ending(number, began, loop.time() - began, result)

    def load(self, *, rate=20, seconds=10, since=0, **how):
        async def calls():
            return await asyncio.gather(*(self.call(n, at=n / rate, **how) for n in range(round(rate * seconds))))

        return [ending for ending in in_virtual_time(calls()) if ending.began >= since]

    def requests_per_call(self, endings):
        numbers = {ending.number for ending in endings}
        return sum(number in numbers for _, number in self.asked) / len(numbers)

    def circuit(self, name="a"):
        return next(line for line in self.registry.health() if line.name == name).circuit


def answered(endings):
    return sum(bool(ending.by) for ending in endings) / len(endings)


@pytest.mark.parametrize("size", [2, 3, 6])
def test_rare_cut_streams_lose_only_those_streams(size):
    world = World("balance", *[lambda at, number: "cut" if number % 25 == 7 else None] * size)
    endings = world.load(streamed=True)
    assert [ending.number % 25 for ending in endings if not ending.by] == [7] * 8
    assert {world.circuit(name) for name in world.names} == {"closed"}


def test_one_request_that_fails_on_every_try_opens_no_circuit():
    world = World("alias", lambda at, number: 503 if number == 3 else None, retries=9)
    world.load(rate=0.02, seconds=200, timeout=None)
    assert (len(world.asked), world.circuit()) == (13, "closed")


@pytest.mark.parametrize("fault", [503, 401, "drift", "silent"])
@pytest.mark.parametrize("rate", [0.5, 50])
def test_a_dead_primary_soon_costs_neither_time_nor_requests(rate, fault):
    world = World("fallback", after(4, fault), healthy)
    endings = world.load(rate=rate, seconds=20 if rate > 1 else 200)
    assert answered(endings) == 1
    late = [ending for ending in endings if ending.began > 6 + 5 / rate]
    trials = [ending for ending in late if ("a", ending.number) in world.asked]
    assert all(later.began - earlier.began >= 10 for earlier, later in itertools.pairwise(trials))
    assert max(ending.waited for ending in late if ending not in trials) < 0.06


def test_failing_more_than_half_of_the_calls_opens_the_circuit_without_a_run():
    world = World("fallback", lambda at, number: 503 if number % 3 else None, healthy, retries=0)
    world.load(seconds=2)
    assert world.circuit() != "closed"


def test_a_bursts_quick_errors_are_no_outage_although_they_all_end_first():
    world = World("alias", by_chance(0.1, 503), latency=5)
    assert answered(world.load(rate=10**6, seconds=0.0005, timeout=60)) > 0.99
    assert world.circuit() == "closed"


def test_routes_share_what_they_learn_of_an_endpoint():
    world = World("fallback", after(0, 503), healthy, more=[{"name": "other", "balance": ["a", "b"]}])

    async def story():
        for number in range(5):
            await world.call(number)
        return [await world.call(9, "other") for _ in range(4)]

    assert [ending.result.attempts for ending in in_virtual_time(story())] == [[("b", "ok")]] * 4


def test_a_primary_that_returns_gets_its_calls_back():
    endings = World("fallback", between(1, 3, 503), healthy).load(seconds=16, since=12)
    assert {ending.by for ending in endings} == {"a"}


def test_a_primary_that_returns_slower_than_before_gets_them_back_too():
    fakes = World("fallback", between(0, 3, 503), healthy, latency=[3, 0.05])
    assert {ending.by for ending in fakes.load(rate=2, seconds=60, since=45, timeout=None)} == {"a"}


@pytest.mark.parametrize("fault", ["cut", "silent"])
def test_a_trial_call_does_not_cost_its_caller_the_answer(fault):
    world = World("balance", after(1, fault), healthy)
    endings = world.load(rate=10, seconds=45, since=12, streamed=True)
    assert any(("a", ending.number) in world.asked for ending in endings)
    assert answered(endings) == 1


@pytest.mark.parametrize("streamed", [False, True])
@pytest.mark.parametrize("latency", [0.5, 1.2, 1.6])
def test_a_slow_healthy_primary_is_neither_cut_off_nor_doubled(latency, streamed):
    world = World("fallback", healthy, healthy, latency=[latency, 0.05])
    endings = world.load(since=0.5, streamed=streamed)
    assert {ending.by for ending in endings} == {"a"}
    assert world.requests_per_call(endings) == 1


def test_one_callers_short_timeout_takes_the_model_from_nobody_else():
    world = World("fallback", healthy, healthy, latency=[5, 0.05])

    async def story():
        await world.call(timeout=None)
        await asyncio.gather(*(world.call(number, timeout=2) for number in range(30)))
        return await world.call(timeout=None)

    assert in_virtual_time(story()).by == "a"


def test_calls_without_a_timeout_stop_going_to_a_member_that_hangs():
    endings = World("fallback", after(2, "silent"), healthy).load(rate=2, seconds=60, timeout=None)
    assert answered(endings) == 1
    assert max(ending.waited for ending in endings if ending.began > 20) < 0.06


@pytest.mark.parametrize("rate", [5, 100])
def test_a_brownout_costs_the_vendor_about_one_request_a_call(rate):
    world = World("alias", after(5, 503))
    assert world.requests_per_call(world.load(rate=rate, seconds=20, since=12)) < 1.1


@pytest.mark.parametrize("rate", [0.1, 50])
def test_a_flaky_model_keeps_its_retries(rate):
    assert answered(World("alias", by_chance(0.25, 503)).load(rate=rate, seconds=300 / rate)) > 0.96


def test_a_hint_is_kept_by_every_caller_of_a_route():
    world = World("fallback", after(1, 429), healthy)
    endings = world.load(since=1.1)
    assert answered(endings) == 1
    assert sum(("a", ending.number) in world.asked for ending in endings) == 2


@pytest.mark.parametrize("route", ["fallback", "balance"])
def test_hints_that_other_calls_keep_renewing_starve_no_call(route):
    world = World(route, by_chance(0.1, 429), by_chance(0.1, 429, seed=2))
    assert answered(world.load(rate=50, seconds=20, timeout=30)) > 0.99


@pytest.mark.parametrize("times_the_capacity", [2, 5])
def test_under_overload_the_capacity_goes_to_calls_that_finish(times_the_capacity):
    world = World("alias", healthy, latency=0.5, limits={"concurrency": 5})
    endings = world.load(rate=10 * times_the_capacity, seconds=20, since=4)
    assert answered(endings) == world.requests_per_call(endings) >= 0.95 / times_the_capacity
    assert {ending.result.error.code for ending in endings if not ending.by} == {"limits"}


def test_overload_spills_to_the_next_member_and_sends_nothing_twice():
    world = World("fallback", healthy, healthy, latency=0.5, limits={"concurrency": 5})
    endings = world.load(since=2)
    assert answered(endings) == world.requests_per_call(endings) == 1
    assert Counter(ending.by for ending in endings)["a"] >= 75


def test_a_call_that_spilled_comes_back_if_the_next_member_fails():
    world = World("fallback", healthy, after(0, 401), latency=1, limits={"concurrency": 1}, timeout=1.5)
    assert answered(world.load(rate=1000, seconds=0.008, timeout=None)) == 1


@pytest.mark.parametrize("limits", [{"concurrency": 5}, {"requests_per_minute": 600}])
def test_a_batch_outlasts_the_entrys_timeout(limits):
    world = World("alias", healthy, latency=0.2, limits=limits, timeout=3)
    assert answered(world.load(rate=10**6, seconds=0.002, timeout=None)) == 1


def test_health_shows_circuit_queue_and_failure_rate():
    world = World("fallback", between(0, 1, 503), healthy, latency=1, limits={"concurrency": 2}, retries=0)

    async def story():
        await asyncio.gather(*(world.call(number) for number in range(5)))
        lines = [world.registry.health()[0]]
        await asyncio.sleep(10)
        lines.append(world.registry.health()[0])
        await world.call()
        calls = asyncio.gather(*(world.call(name="a", timeout=None) for _ in range(5)))
        await asyncio.sleep(0.1)
        lines.append(world.registry.health()[0])
        await calls
        return lines

    assert [(h.circuit, h.in_flight, h.queued, h.failure_rate, h.last_failure) for h in in_virtual_time(story())] == [
        ("open", 0, 0, 1, "ServerError (HTTP 503)"),
        ("half_open", 0, 0, 1, "ServerError (HTTP 503)"),
        ("closed", 2, 3, 0, None),
    ]


def test_an_outage_is_logged_in_a_few_lines(caplog):
    World("fallback", between(1, 3, 503), healthy).load(rate=100, seconds=13)
    assert {record.levelno for record in caplog.records} == {logging.WARNING}
    assert sorted(caplog.messages) == [
        "'route' falls back from 'a' to 'b', after ServerError",
        "the circuit of 'a' is closed again",
        "the circuit of 'a' is open, after ServerError (HTTP 503)",
    ]


def random_outage(dice):
    faults = [503, 429, 400, 401, 402, "drift", "cut", "silent", "silent"]
    first, second, start = dice.choice(faults), dice.choice(faults), dice.choice([0, 1, 5])
    period, chance = dice.uniform(0.5, 8), by_chance(dice.random(), first, dice.random())
    return dice.choice(
        [
            after(start, first),
            between(start, start + period, first),
            chance,
            lambda at, number: (first, None, second)[int(at / period) % 3],
        ]
    )


def random_route(dice, names, entries):
    """The keys of a route over `names`. Its inner routes are added to `entries`."""
    members = []
    while names:
        size = dice.randint(1, max(len(names) - 1, 1))
        group, names = names[:size], names[size:]
        if len(group) > 1:
            entries.append({"name": "".join(group), **random_route(dice, group, entries)})
        members.append("".join(group))
    kind = dice.choice(["fallback", "fallback", "balance", "hedge"])
    return {kind: members} | ({"hedge_after": dice.choice([0.3, 100])} if kind == "hedge" else {})


@pytest.mark.parametrize("seed", range(80))
def test_with_one_healthy_member_every_call_that_showed_no_output_is_answered_in_time(seed):
    dice = random.Random(seed)
    random.seed(seed)
    behaviours = [healthy, *(random_outage(dice) for _ in range(dice.randint(1, 5)))]
    dice.shuffle(behaviours)
    inner = []
    route = random_route(dice, list("abcdef"[: len(behaviours)]), inner)
    timeout = dice.choice([2, 10, 60])
    latencies = [timeout * dice.uniform(0.005, 0.08) for _ in behaviours]
    world = World(route, *behaviours, latency=latencies, more=inner)
    rate = dice.choice([0.3, 3, 30])
    endings = world.load(rate=rate, seconds=min(150 / rate, 60), streamed=dice.random() < 0.5, timeout=timeout)
    assert [ending for ending in endings if not (ending.by or ending.result.shown)] == []
    assert max(ending.waited for ending in endings) <= timeout
