import pytest

from support.openai_replies import entry, say
from support.openai_types import check_request


@pytest.fixture
def model(vendor, boot):
    """Boots one entry on the loopback vendor. Keywords are its `opts`, and `keys` its other keys."""
    return lambda *names, **opts: boot([entry(vendor.url, *names, **opts)]).get("m")


@pytest.fixture(params=[False, True], ids=["plain", "streamed"])
def streaming(request):
    return request.param


@pytest.fixture(params=["chat", "responses"])
def api(request):
    return request.param


@pytest.fixture
def sent(vendor):
    """Makes a call and returns its body, which the official types must accept unless `official` is false."""

    def sent(llm, prompt="Hello", *, reply="Hi", official=True, **options):
        vendor.play(say(reply))
        llm.generate(prompt, **options)
        body = vendor.requests[-1].json
        return check_request(body) if official else body

    return sent
