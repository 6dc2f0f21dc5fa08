import pytest
from support.servers import INSTALLED, model_folder

from modelbay.testing.conformance import InProcessConformance

pytestmark = pytest.mark.server


class TestEmbedded(InProcessConformance):
    provider = "embedded"
    target = str(INSTALLED / "smol")

    def opts(self):
        model_folder()
        return {}
