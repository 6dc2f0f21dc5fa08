"""A real server dies in the middle of an answer, and comes back."""

import pytest

import modelbay
from support.servers import MODEL, llama_server

pytestmark = pytest.mark.server


def test_a_crash_is_an_error_with_what_had_arrived_and_calls_resume_after_a_restart(boot):
    with llama_server("--ignore-eos", key=None) as server:
        llm = boot([{"name": "fast", "provider": "local", "target": MODEL, "opts": {"base_url": server.url}}]).get(
            "fast"
        )
        stream = llm.stream("Count.", max_tokens=1500, temperature=0)
        first = next(stream)
        server.kill()
        with pytest.raises(modelbay.TruncatedStreamError) as caught:
            list(stream)
        assert caught.value.partial.text.startswith(first.text)
        assert len(caught.value.attempts) == 1

        server.start()
        assert llm.generate("Hi", max_tokens=2).usage.output_tokens == 2
