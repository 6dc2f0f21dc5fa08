import contextlib
from unittest.mock import create_autospec

from modelbay import LiveSession, Media
from modelbay.testing import FakeLlm


async def test_a_video_frame_reaches_the_session_as_a_frame(boot, catalog):
    real = create_autospec(LiveSession, instance=True)

    class Watcher(FakeLlm):
        def open_live(self, config):
            return contextlib.nullcontext(real)

    frame = Media("image/jpeg", b"ab")
    async with boot(catalog(live_turn_usd=3), override={"a": Watcher()}).get("a").connect() as session:
        await session.send_frame(frame)
    real.send_frame.assert_awaited_once_with(frame)
    real.send_messages.assert_not_called()
