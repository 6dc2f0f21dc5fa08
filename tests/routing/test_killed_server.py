"""Real llama-servers die, freeze and refuse requests under load."""

import asyncio

import pytest

import modelbay as mb
from support.routes import result_of, until
from support.servers import KEY, MODEL, llama_server

pytestmark = pytest.mark.server

PROMPT = "Tell me a long story."
SLOTS = 2


async def test_only_calls_that_had_shown_output_fail(models, boot, skip):
    shown = [""] * 8

    async def stream(index):
        try:
            async for event in route.astream(PROMPT):
                if isinstance(event, mb.TextDelta):
                    shown[index] += event.text
        except mb.CallError as error:
            return error
        return event

    with llama_server("--parallel", SLOTS, tools=False) as server:
        # It cannot finish before the kill, so that some calls are in mid-stream and the others in its queue.
        settings = {"max_tokens": 900, "temperature": 0, "extra": {"local": {"ignore_eos": True}}}
        opts = {"base_url": server.url, "api_key": f"literal:{server.key}"}
        local = models.entry("local", target=MODEL, retries=1, settings=settings, opts=opts)
        route = boot([local, models.entry("backup"), {"name": "route", "fallback": ["local", "backup"]}]).get("route")
        streams = [asyncio.create_task(stream(index)) for index in range(len(shown))]
        await until(lambda: sum(map(bool, shown)) == SLOTS, patience=120)
        plain = [asyncio.create_task(result_of(route, False, PROMPT)) for _ in range(4)]
        await asyncio.sleep(0.1)
        server.kill()
        later = await asyncio.gather(*plain, *(result_of(route, streamed, PROMPT) for streamed in (False, True)))
        endings = list(zip(await asyncio.gather(*streams), shown, strict=True))

        broken = [(error, text) for error, text in endings if isinstance(error, mb.CallError)]
        assert len(broken) == SLOTS
        for error, text in broken:
            assert type(error) is mb.TruncatedStreamError
            assert error.partial.text == text != ""
            assert [attempt.name for attempt in error.attempts] == ["local"]
        rescued = [(response, text) for response, text in endings if isinstance(response, mb.LlmResponse)]
        assert [text for _, text in rescued] == ["backup"] * (len(shown) - SLOTS)
        for response in [*(response for response, _ in rescued), *(result.response for result in later)]:
            assert response.text == "backup"

        server.start()
        skip(11)
        assert [attempt.name for attempt in (await route.agenerate(PROMPT, max_tokens=2)).attempts] == ["local"]


PICTURE = mb.Message.user("What is this?", mb.Media("image/png", b"\x89PNG\r\n\x1a\n"))


@pytest.mark.parametrize("fault", ["kill", "pause", "image"])
async def test_a_pool_under_steady_load_loses_only_calls_that_had_shown_output(boot, fault):
    results = []

    async def keep_calling(streamed):
        while True:
            results.append(await result_of(pool, streamed, "Say hello.", max_tokens=4, temperature=0, timeout=15))

    with llama_server("--parallel", 4, tools=False) as first, llama_server("--parallel", 4, tools=False) as second:
        entries = [
            {"name": name, "provider": "local", "target": MODEL, "opts": {"base_url": url, "api_key": f"literal:{KEY}"}}
            for name, url in (("first", first.url), ("second", second.url))
        ]
        pool = boot([*entries, {"name": "pool", "balance": ["first", "second"]}]).get("pool")
        load = [asyncio.create_task(keep_calling(streamed)) for streamed in (False, True) * 2]
        await until(lambda: len(results) >= 12, patience=120)
        if fault == "image":
            assert (await result_of(pool, False, PICTURE, timeout=15)).error
        else:
            getattr(first, fault)()
        before = len(results)
        # After a pause, also until a call that was sent to the frozen server has been rescued.
        await until(lambda: len(results) >= before + 40 and (fault != "pause" or any(map(was_rescued, results))), 200)
        for task in load:
            task.cancel()
        await asyncio.wait(load)
    lost = [result for result in results if result.error]
    assert all(result.shown for result in lost)
    assert len(lost) <= (0 if fault == "image" else 2)
    last_served_by = {result.response.attempts[-1].name for result in results[-20:] if result.response}
    assert last_served_by == ({"first", "second"} if fault == "image" else {"second"})


def was_rescued(result):
    return result.attempts == [("first", "cancelled"), ("second", "ok")]
