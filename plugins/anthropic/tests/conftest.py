import pytest

from support.anthropic_replies import answering, message, text
from support.anthropic_types import faults_in


@pytest.fixture
def claude(boot, vendor):
    """Boots one entry at the loopback vendor, which says "Hello" until it is told otherwise."""
    vendor.play(answering(message(text())))

    def claude(target="claude-sonnet-4-6", opts=None, **keys):
        opts = {"base_url": vendor.url, "api_key": "literal:canary-123456", **(opts or {})}
        entry = {"name": "claude", "provider": "anthropic", "target": target, "opts": opts, "retries": 0}
        return boot([entry | keys]).get("claude")

    return claude


@pytest.fixture
def sent(claude, vendor):
    """Makes a call, and returns its body once that has passed the SDK's types."""

    def sent(prompt="Hi", target="claude-sonnet-4-6", **options):
        claude(target).generate(prompt, **options)
        body = vendor.requests[-1].json
        assert faults_in(body) == []
        return body

    return sent
