from pathlib import Path

from modelbay.testing.conformance import Conformance


class TestLocal(Conformance):
    provider = "local"
    recordings = Path(__file__).parent / "recordings"
