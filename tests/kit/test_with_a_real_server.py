"""From real calls to recordings to a passing suite, with the test file that docs/testing.md shows."""

import re
import sys

import pytest

from modelbay.testing import isolated_registry, record
from support.environments import run
from support.servers import MODEL, ROOT, llama_server


@pytest.mark.server
def test_what_is_recorded_from_llama_server_passes_the_suite(tmp_path):
    folder = tmp_path / "recordings"
    with llama_server() as server:
        catalog = [
            {"name": name, "provider": "openai-compatible", "target": MODEL, "opts": opts}
            for name, key in (("right", server.key), ("wrong", "a-wrong-key"))
            for opts in [{"base_url": server.url, "api_key": f"literal:{key}"}]
        ]
        with isolated_registry(catalog) as registry:
            for stream in (False, True):
                recording = record(registry.get("right"), "Say hello", stream=stream, max_tokens=3, temperature=0)
                assert recording.expected.text
                recording.save(folder / f"stream_{stream}.json")
            refused = record(registry.get("wrong"), "Say hello")
    assert refused.expected.error == "AuthenticationError"
    refused.save(folder / "refused.json")
    page = (ROOT / "docs/testing.md").read_text(encoding="utf-8")
    (tmp_path / "test_it.py").write_text(re.search(r'title="test_conformance.py"\n(.*?)```', page, re.DOTALL)[1])
    assert "17 passed" in run(sys.executable, "-m", "pytest", "-q", cwd=tmp_path)
