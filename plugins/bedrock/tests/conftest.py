import os

import pytest

from support.bedrock_checks import faults_in
from support.bedrock_replies import answering, reply, text

CLAUDE = "us.anthropic.claude-sonnet-4-5-20250929-v1:0"


@pytest.fixture(autouse=True)
def no_real_credentials(monkeypatch, tmp_path):
    """The default chain can find only what a test puts in the environment."""
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    for name in ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "BOTO_CONFIG"):
        (tmp_path / name).touch()
        monkeypatch.setenv(name, str(tmp_path / name))


@pytest.fixture
def bedrock(boot, vendor):
    """Boots one entry at the loopback vendor, which says "Hello" until it is told otherwise."""
    vendor.play(answering(reply(text())))

    def bedrock(target=CLAUDE, opts=None, **keys):
        opts = {"base_url": vendor.url, "region": "us-east-1", "api_key": "literal:canary-123456", **(opts or {})}
        entry = {"name": "aws", "provider": "bedrock", "target": target, "opts": opts, "retries": 0}
        return boot([entry | keys]).get("aws")

    return bedrock


@pytest.fixture
def sent(bedrock, vendor):
    """Makes a call, and returns its body once that has passed botocore's service model."""

    def sent(prompt="Hi", target=CLAUDE, opts=None, **options):
        bedrock(target, opts).generate(prompt, **options)
        body = vendor.requests[-1].json
        assert faults_in(body) == faults_in(body, "ConverseStream") == []
        return body

    return sent
