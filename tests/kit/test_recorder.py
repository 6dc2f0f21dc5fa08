"""Recordings: made from a call, saved, loaded, and free of secrets."""

import struct
import zlib

import pytest
from botocore.eventstream import EventStreamBuffer

import modelbay
from modelbay.testing import Canned, FakeLlm, Recording, isolated_registry, load_recordings, record
from support.anthropic_replies import message, text
from support.toy_adapter import GREETING, RECORDINGS, RETRIEVALS, ToyRetriever, toy_provider

KEY = "made/up+key-0123456789"


@pytest.fixture
def llm(vendor):
    opts = {"base_url": vendor.url, "api_key": f"literal:{KEY}"}
    catalog = [{"name": "toy", "provider": "toy", "target": "toy-1", "opts": opts}]
    with isolated_registry(catalog, plugins={"toy": toy_provider(ToyRetriever)}) as registry:
        yield registry.get("toy")


@pytest.mark.parametrize("played", RECORDINGS, ids=lambda recording: recording.name)
def test_an_exchange_is_recorded_once_and_survives_a_file(llm, vendor, tmp_path, played):
    vendor.play(played.canned())
    recording = record(llm, "Hi", stream=played.stream, entry={"opts": {"headers": {"a": "b"}}})
    assert (recording.status, recording.body, recording.stream) == (played.status, played.body, played.stream)
    assert (recording.expected.text, recording.expected.error) == (played.expected.text, played.expected.error)
    assert recording.request == vendor.requests[0].json
    assert recording.entry == {"target": "toy-1", "opts": {"headers": {"a": "b"}}}
    assert [request.headers["x-key"] for request in vendor.requests] == [KEY]
    recording.save(tmp_path / "new" / "one.json")
    assert load_recordings(tmp_path) == [recording.replace(name="one")]


def test_other_operations_are_recorded_through_a_function(llm, vendor):
    vendor.play(*(recording.canned() for recording in RETRIEVALS))
    assert record(llm, lambda llm: llm.embed(["a", "b"])).expected.vectors[0] == [1, 0]
    assert record(llm, lambda llm: llm.rerank("q", ["a", "b"])).expected.scores == [0.1, 1]
    assert record(llm, lambda llm: llm.count_tokens("Hi")).expected.tokens == 7


def test_claude_is_recorded_with_its_settings(boot, vendor):
    vendor.play(Canned.json(message(text("Hi"))))
    opts = {"base_url": vendor.url, "api_key": f"literal:{KEY}"}
    llm = boot([{"name": "m", "provider": "anthropic", "target": "claude-haiku-4-5", "opts": opts}]).get("m")
    assert record(llm, "Hi", temperature=0).request["temperature"] == 0


def test_the_model_is_left_as_it_was(llm, vendor):
    vendor.play(RECORDINGS[0].canned())
    assert record(llm, "Hi").expected == GREETING
    assert llm.generate("Hi").text == GREETING.text


def test_a_stream_is_kept_whole_though_the_adapter_refuses_its_start(llm, vendor):
    vendor.play(Canned.events([{"new": 1}, {"new": 2}], gap=0.02))
    recording = record(llm, "Hi", stream=True)
    assert recording.expected.error == "DriftError"
    assert '{"new": 2}' in recording.body


def test_no_secret_or_private_header_is_kept(llm, vendor):
    headers = {"set-cookie": "session=1", "x-account": "acme", "retry-after": "3", "x-error-type": KEY}
    vendor.play(Canned([b'{"error": "bad key %s"}' % KEY.replace("/", "\\/").encode()], 400, headers))
    recording = record(llm, f"My key is {KEY}")
    assert "0123456789" not in recording.to_json()
    assert recording.body == '{"error": "bad key ***"}'
    assert recording.headers.keys() - {"content-type"} == {"retry-after", "x-error-type"}


def test_a_secret_leaves_binary_frames_with_their_checksums_intact(llm, vendor):
    def with_checksum(data):
        return data + struct.pack(">I", zlib.crc32(data))

    payload = b'{"message": "bad key %s"}' % KEY.encode()
    vendor.play(Canned([with_checksum(with_checksum(struct.pack(">II", len(payload) + 16, 0)) + payload) * 2]))
    frames = EventStreamBuffer()
    frames.add_data(record(llm, "Hi", stream=True).content)
    assert [frame.payload for frame in frames] == [b'{"message":"bad key ***"}'] * 2
    vendor.play(Canned([b"\0\xff" + KEY.encode()]))
    with pytest.raises(modelbay.UsageError, match="cannot be removed"):
        record(llm, "Hi")


def test_there_is_nothing_to_record_without_a_response(llm, vendor):
    vendor.play(Canned(end="reset"))
    with pytest.raises(modelbay.ConnectionFailedError):
        record(llm, "Hi")
    with pytest.raises(modelbay.UsageError, match="only an HttpLlm"):
        record(FakeLlm("Hi"), "Hi")


@pytest.mark.parametrize(
    ("text", "message"),
    [("{", "truncated"), ('{"expected": {}}', "either a `finish_reason`"), ('{"bodi": ""}', "unknown field `bodi`")],
)
def test_a_broken_file_is_named(tmp_path, text, message):
    (tmp_path / "bad.json").write_text(text)
    with pytest.raises(modelbay.UsageError, match=rf"bad\.json: .*{message}"):
        Recording.load(tmp_path / "bad.json")


def test_an_empty_folder_is_an_error(tmp_path):
    with pytest.raises(modelbay.UsageError, match="holds no recordings"):
        load_recordings(tmp_path)
