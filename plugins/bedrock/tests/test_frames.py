import random
import struct
from zlib import crc32

import pytest
from botocore.eventstream import EventStreamBuffer

from modelbay import ProtocolError
from modelbay_bedrock import EventStreamFraming
from support.bedrock_replies import delta, event_frame, events_of, frame, raw_frame, reply, text, tool_use

BODY = b"".join(event_frame(*event) for event in events_of(reply(text("héllo"), tool_use(a=1))))


def read(*chunks):
    framing = EventStreamFraming()
    return [event for chunk in chunks for event in framing.feed(chunk)] + framing.close()


def test_any_split_gives_what_botocore_reads():
    buffer = EventStreamBuffer()
    buffer.add_data(BODY)
    expected = [(message.headers[":event-type"], message.payload) for message in buffer]
    for at in range(len(BODY)):
        assert read(BODY[:at], BODY[at:]) == expected
    chance = random.Random(1)
    for count in (5, 50, 500, len(BODY)):
        cuts = [0, *sorted(chance.sample(range(len(BODY)), count)), len(BODY)]
        assert read(*(BODY[cuts[i] : cuts[i + 1]] for i in range(count + 1))) == expected


def test_a_flipped_bit_is_noticed_anywhere_even_in_a_frame_of_a_known_kind():
    sound = event_frame(*delta(0, text="Hi"))
    for at in range(len(sound)):
        for bit in (1, 128):
            with pytest.raises(ProtocolError):
                read(sound, sound[:at] + bytes([sound[at] ^ bit]) + sound[at + 1 :])


def prelude(length, headers_length):
    lengths = struct.pack(">II", length, headers_length)
    return lengths + struct.pack(">I", crc32(lengths))


@pytest.mark.parametrize(
    "body",
    [prelude(0, 0), prelude(20, 9), prelude(1 << 30, 0), prelude(1 << 20, 1 << 19), frame({"a": "b"}), frame({})],
    ids=["empty", "overlapping", "huge", "huge headers", "untyped", "no headers"],
)
def test_an_impossible_frame_fails_at_once(body):
    with pytest.raises(ProtocolError):
        EventStreamFraming().feed(body)


def test_random_headers_under_sound_checksums_are_a_protocol_error():
    chance = random.Random(2)
    for _ in range(500):
        headers = bytes(chance.choices([0, 1, 2, 6, 7, 9, 97, 255], k=chance.randrange(1, 12)))
        with pytest.raises(ProtocolError):
            read(raw_frame(headers, b"{}"))
