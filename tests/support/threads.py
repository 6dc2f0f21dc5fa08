"""Thread switches under a test's control. Left to itself, Python almost never switches where a lock is missing."""

import asyncio
import contextlib
import threading
from concurrent.futures import Future, ThreadPoolExecutor, wait

from support.clocks import VirtualLoop


class Switch:
    """Stops a thread at one step of a module, so that another can run there."""

    def __init__(self, module, step, event):
        self.module, self.step, self.event = module, step, event
        self.steps = set()
        self.pending = []

    def run(self, first, second):
        """Gives the results of both functions."""
        with ThreadPoolExecutor(1) as one, ThreadPoolExecutor(1) as self.other:
            self.second = Future()
            self.pending.append(second)
            result = one.submit(first).result()
            self._start_second()
            return result, self.second.result().result()

    def trace(self, frame, event, _):
        if not frame.f_globals.get("__name__", "").endswith(self.module):
            return None
        frame.f_trace_opcodes = self.event == "opcode"
        if event == self.event and self.pending:
            self.steps.add((frame.f_code, frame.f_lasti))
            if len(self.steps) >= self.step:
                self._start_second()
        return self.trace

    def _start_second(self):
        with contextlib.suppress(IndexError):  # it has started already
            self.second.set_result(self.other.submit(self.pending.pop()))
            wait([self.second.result()], 0.005)  # it cannot end if this thread holds a lock that it needs


def every_switch(module, event="line"):
    """A `Switch` for each line or opcode of `module` that its first function runs, in any new thread."""
    tracer = threading.gettrace()
    for step in range(1, 1000):
        switch = Switch(module, step, event)
        threading.settrace(switch.trace)
        try:
            yield switch
        finally:
            threading.settrace(tracer)
        if len(switch.steps) < step:
            assert step > 1, f"nothing ran in {module}"
            return


class Caller:
    """One call on a virtual loop of its own, which stands still between these methods."""

    def __init__(self, llm):
        self.loop = VirtualLoop()
        self.call = self.loop.create_task(llm.agenerate("Hi"))

    def advance(self):
        self.loop.run_until_complete(asyncio.sleep(1))
        return self

    def leave(self):
        if not self.loop.is_closed():
            self.call.cancel()
            self.advance().loop.close()
