import pytest

from modelbay.testing.conformance import InProcessConformance
from support.servers import INSTALLED, model_folder

pytestmark = pytest.mark.server


class TestEmbedded(InProcessConformance):
    provider = "embedded"
    target = str(INSTALLED / "smol")

    def opts(self):
        model_folder()
        return {}
