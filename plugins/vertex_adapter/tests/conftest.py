import pytest

from support.google_tokens import token_server
from support.google_wire import answer, check_body, saying


@pytest.fixture
def model(vendor, boot):
    """Boots one entry on the loopback vendor, which says "hi" until told otherwise."""
    vendor.play(saying(answer("hi")))

    def model(target="gemini-3-flash-preview", provider="gemini", opts=None, **entry):
        access = {"api_key": "literal:canary-key-123"}
        if provider == "vertex":
            access = {"project": "acme", "access_token": "literal:canary-token-123"}
        opts = {"base_url": vendor.url, **access, **(opts or {})}
        opts = {key: value for key, value in opts.items() if value is not None}
        entry = {"name": "m", "provider": provider, "target": target, "opts": opts, "retries": 0, **entry}
        return boot([entry]).get("m")

    return model


@pytest.fixture
def sent(vendor):
    """The body of the last request, which google-genai's types must accept."""
    return lambda: check_body(vendor.requests[-1].json)


@pytest.fixture
def tokens():
    with token_server() as server:
        yield server
