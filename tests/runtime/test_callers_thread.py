"""A blocking call runs the event loop in its own thread, as long as the loop has nothing else to do."""

import asyncio
import random
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import modelbay
from modelbay.testing import Canned, FakeLlm
from support import acme
from support.waiting import eventually


class Watched(modelbay.Wrapper):
    """Notes the thread in which each call ends, and awaits `during` in it."""

    def __init__(self, inner):
        super().__init__(inner)
        self.threads = []
        self.during = None

    async def run(self, request, call):
        try:
            if self.during:
                await self.during(request)
            return await self.inner.run(request, call)
        finally:
            self.threads.append(threading.current_thread())

    def ran_here(self):
        self.generate("Hi")
        return self.threads[-1] is threading.current_thread()


@pytest.fixture
def llm(acme_llm, vendor):
    """A model whose loop has paused, so that the next call borrows it."""
    vendor.play(acme.either)
    llm = Watched(acme_llm())
    assert eventually(llm.ran_here)
    return llm


def test_calls_in_either_thread_share_one_connection(llm, vendor):
    assert len(set(llm.threads)) == 2
    assert vendor.open_connections == 1


def test_a_program_with_a_signal_handler_keeps_its_main_thread_free_of_loops(llm):
    earlier = signal.signal(signal.SIGTERM, lambda *_: None)
    try:
        assert not any(llm.ran_here() for _ in range(5))
    finally:
        signal.signal(signal.SIGTERM, earlier)


def test_a_second_caller_takes_the_loop_away_from_the_first(llm):
    second_has_begun = asyncio.Event()

    with ThreadPoolExecutor(1) as pool:

        async def meet(request):
            if request.messages[0].text == "first":
                others.append(pool.submit(llm.generate, "second"))
                await second_has_begun.wait()
            second_has_begun.set()

        llm.during, others = meet, []
        assert llm.generate("first").text == "first"
        assert others[0].result().text == "second"
    assert [thread.name for thread in llm.threads[-2:]] == ["modelbay"] * 2


def test_tasks_and_timers_that_a_call_leaves_behind_still_run(llm):
    task_ran, timer_ran, kept = threading.Event(), threading.Event(), []

    async def later():
        await asyncio.sleep(0.05)
        task_ran.set()

    async def leave_a_task(request):
        kept.append(asyncio.create_task(later()))

    async def leave_a_timer(request):
        asyncio.get_running_loop().call_later(0.05, timer_ran.set)

    for llm.during, ran in (leave_a_task, task_ran), (leave_a_timer, timer_ran):
        llm.generate("Hi")
        assert ran.wait(20)


def test_a_call_that_times_out_hangs_up(llm, vendor):
    vendor.play(Canned(end="stall"))
    with pytest.raises(modelbay.CallTimeoutError):
        llm.generate("Hi", timeout=2)
    assert eventually(lambda: vendor.hung_up)


@pytest.mark.parametrize("error", [KeyboardInterrupt, SystemExit])
@pytest.mark.parametrize("in_the_call", [True, False], ids=["in the call", "in the loop"])
def test_an_interrupt_reaches_the_caller_and_frees_its_slot(acme_llm, vendor, caplog, error, in_the_call):
    def interrupt():
        raise error

    async def meet_it(request):
        if threading.current_thread() is not threading.main_thread():
            return  # this call has not borrowed the loop
        if in_the_call:
            interrupt()
        asyncio.get_running_loop().call_soon(interrupt)

    vendor.play(acme.either)
    llm = Watched(acme_llm(limits={"concurrency": 1}))
    llm.during = meet_it
    with pytest.raises(error):
        eventually(llm.ran_here)
    llm.during = None
    assert llm.generate("Again", timeout=20).text == "Again"
    assert caplog.text == ""


@pytest.mark.parametrize(("presses", "steps"), [(1, ["after 1", "cancelled"]), (2, ["after 1"])])
def test_only_a_second_ctrl_c_breaks_into_the_call(llm, presses, steps):
    async def press(request):
        if threading.current_thread() is not threading.main_thread():
            return
        for number in range(presses):
            signal.raise_signal(signal.SIGINT)
            seen.append(f"after {number + 1}")
        try:
            await asyncio.sleep(100)
        except asyncio.CancelledError:
            seen.append("cancelled")
            raise

    llm.during, seen = press, []
    earlier = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            eventually(llm.ran_here)
        assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    finally:
        signal.signal(signal.SIGINT, earlier)
    assert eventually(lambda: seen == steps)


def test_closing_ends_a_call_that_has_borrowed_the_loop(boot_acme, vendor):
    registry = boot_acme([acme.entry(vendor)])
    vendor.play(acme.either)
    llm = Watched(registry.get("fast"))
    assert eventually(llm.ran_here)
    sent = len(vendor.requests)
    vendor.play(Canned(end="stall"))
    with ThreadPoolExecutor(1) as pool:
        pool.submit(lambda: eventually(lambda: len(vendor.requests) > sent) and registry.close())
        with pytest.raises(modelbay.UsageError, match="closed"):
            llm.generate("Hi")
    assert eventually(lambda: vendor.open_connections == 0)


def test_callers_that_come_and_go_at_random_each_get_their_own_answer():
    llm = FakeLlm(lambda request: request.messages[0].text)

    def use(seed):
        chance = random.Random(seed)
        for number in range(400):
            prompt = f"{seed} {number}"
            answer = list(llm.stream(prompt))[-1] if chance.random() < 0.1 else llm.generate(prompt)
            assert answer.text == prompt
            threading.Event().wait(chance.random() / 1000)
        return True

    with ThreadPoolExecutor(3) as pool:
        assert all(pool.map(use, range(3)))
