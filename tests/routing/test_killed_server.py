"""A real llama-server dies under load, behind a fallback."""

import asyncio

import pytest

import modelbay as mb
from support.routes import result_of, until
from support.servers import MODEL, llama_server

pytestmark = pytest.mark.server

PROMPT = "Tell me a long story."
SLOTS = 2


async def test_only_calls_that_had_shown_output_fail(models, boot):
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
            assert [attempt.outcome for attempt in response.attempts] == ["failed", "failed", "ok"]
            assert response.text == "backup"

        server.start()
        assert [attempt.name for attempt in (await route.agenerate(PROMPT, max_tokens=2)).attempts] == ["local"]
