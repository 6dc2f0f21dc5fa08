"""What threads share stays right wherever one of them is interrupted by another."""

import asyncio
from functools import partial

import pytest

import modelbay as mb
from modelbay.testing import Answer, FakeLlm
from support.threads import Caller, every_switch


def answer_of(llm):
    return asyncio.run(llm.agenerate("Hi")).text


def test_two_threads_take_different_turns_in_a_pool():
    for switch in every_switch("_balance"):
        call = partial(answer_of, mb.BalanceLlm([FakeLlm("a"), FakeLlm("b")]))
        assert sorted(switch.run(call, call)) == ["a", "b"]


def test_one_thread_gets_the_last_request_of_a_window():
    for switch in every_switch("_limit_store"):
        take = partial(mb.LocalLimitStore().reserve, "a", mb.Limits(requests_per_minute=1), 0)
        assert [isinstance(result, float) for result in switch.run(take, take)].count(True) == 1


@pytest.mark.parametrize(
    ("ending", "counted"), [(lambda use: use.settle(3), (2, 8)), (lambda use: use.withdraw(), (1, 5))]
)
def test_a_window_loses_no_tokens_while_a_request_ends(ending, counted):
    for switch in every_switch("_limit_store", "opcode"):
        store = mb.LocalLimitStore()
        take = partial(store.reserve, "a", mb.Limits(tokens_per_minute=100))
        switch.run(partial(ending, take(10)), partial(take, 5))
        assert store.counted("a") == counted


@pytest.mark.parametrize(
    ("before", "first", "second", "sent"),
    [
        (0, "one comes", "another comes", 1),
        (1, "one comes", "the holder leaves", 2),
        (2, "the holder leaves", "one comes", 2),
        (2, "the waiter leaves", "the holder leaves", 2),
        (2, "the limit grows", "one comes", 2),
    ],
)
def test_a_slot_is_neither_lost_nor_given_twice(before, first, second, sent):
    for switch in every_switch("_gate"):
        fake, limiter = FakeLlm(Answer("a", delay=100)), mb.Limiter(mb.Limits(concurrency=1))
        callers = [Caller(mb.LimitedLlm(fake, limiter)) for _ in range(before + 2)]
        for caller in callers[:before]:
            caller.advance()
        actions = {
            "one comes": callers[before].advance,
            "another comes": callers[-1].advance,
            "the holder leaves": callers[0].leave,
            "the waiter leaves": callers[1].leave,
            "the limit grows": partial(limiter.update, mb.Limits(concurrency=2), mb.LocalLimitStore()),
        }
        switch.run(actions[first], actions[second])
        for caller in callers[: before + 1]:
            if not caller.loop.is_closed():
                caller.advance()
        count = len(fake.requests)
        for caller in reversed(callers):
            caller.leave()
        assert count == sent
