import pytest

from modelbay.testing import Canned, LoopbackVendor

TOKEN = "hvs.made/up-token-0123456789"


@pytest.mark.parametrize("said", [[f"bad {TOKEN}"], f"bad {TOKEN}", [TOKEN.replace("/", "%2F")]])
@pytest.mark.parametrize("status", [403, 500])
def test_a_token_that_the_server_echoes_is_not_shown(failure, said, status):
    with LoopbackVendor(Canned.json({"errors": said}, status)) as server:
        text = failure({"url": server.url, "token": f"literal:{TOKEN}"})
    assert "***" in text and "0123456789" not in text.replace("; ", "")
