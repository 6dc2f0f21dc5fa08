"""The suite for a provider that speaks HTTP: its recordings, and the trials that are derived from them."""

import json
import logging
import os
import re
import traceback
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from typing import Any
from unittest import mock

import pytest

from modelbay._calls import BaseLlm
from modelbay._values import CapabilityError, CatalogError, FinishReason, Json, LlmResponse
from modelbay.wire import HttpLlm, ResponseShape

from .._documents import Change, rewrite
from .._recording import Expected, Recording, load_recordings
from .._vendor import Canned, LoopbackVendor
from . import _damage
from ._provider import Bench, ProviderConformance
from ._requests import Sender, with_each_secret_changed
from ._verdicts import (
    LATE_SECONDS,
    PLAIN,
    Outcome,
    Way,
    ask,
    ask_at_once,
    difference,
    missed_timeout,
    report,
    silent_damage,
    ways_of,
)

_CANARY = "canary-7c1d9e04b2a85f36"
_PROMPT = "Hello"
#: Long enough for a client to read one piece before the next arrives.
_GAP = 0.002
_ERROR = {"error": {"message": "That did not work"}}
_HTML = {"content-type": "text/html"}


class Conformance(ProviderConformance):
    """The suite for a provider that speaks HTTP.

    Set `provider` and `recordings`. Override `opts` if the provider needs more than `base_url` and `api_key`.
    """

    #: A folder of recordings, or the recordings themselves.
    recordings: str | os.PathLike[str] | Sequence[Recording]
    #: Keys that the protocol may leave out. They are not renamed, since that would look like new metadata.
    optional_keys: Collection[str] = ()
    #: Cut every stream at every byte. By default the shortest is, and the others around each event.
    every_byte: bool = False

    def opts(self, url: str, secret: str) -> Json:
        """The entry's `opts`, given the loopback vendor's origin and a secret reference to use for each credential."""
        return {"base_url": url, "api_key": secret}

    def rewrite(self, body: bytes, change: Change) -> bytes:
        """`body` with `change` applied to each JSON document in it. Override this for a framing of your own."""
        return rewrite(body, change)

    @pytest.fixture
    def bench(self) -> Iterator[Bench]:
        recordings = self.recordings
        self._all = load_recordings(recordings) if isinstance(recordings, str | os.PathLike) else list(recordings)
        self._all = [r if r.name else r.replace(name=f"recording {index}") for index, r in enumerate(self._all)]
        self._answers = [recording for recording in self._all if not recording.expected.error]
        with LoopbackVendor() as self._vendor, self._bench(self.opts(self._vendor.url, f"literal:{_CANARY}")) as bench:
            bench.guard.allowed = ("127.0.0.1", int(self._vendor.url.rpartition(":")[2]))
            yield bench

    def test_each_recording_is_read_as_expected(self, bench: Bench) -> None:
        report(
            "Each recording gives what it expects.",
            ((r.name, difference(self._replay(bench, r), r.expected)) for r in self._all),
        )

    def test_each_accepted_version_has_a_recording(self, bench: Bench) -> None:
        adapters = [bench.build(), *(bench.build(recording.entry) for recording in self._all)]
        needed = {(shape, stream) for llm in adapters for shape, stream in _versions(llm)}
        for recording in self._answers:
            if recording.expected.finish_reason is None:
                continue
            with mock.patch.object(ResponseShape, "__init__", autospec=True, side_effect=ResponseShape.__init__) as spy:
                outcome = self._replay(bench, recording)
            if not isinstance(outcome, Exception):
                # Shapes are tried in turn until one reads the reply, so the last that was made is that one.
                last_tried = spy.call_args.args[0] if spy.called else None
                needed -= {(shape, recording.stream) for shape in ("", last_tried and _label(last_tried))}
        report(
            "Each accepted response version has a recorded answer, and a streamed one if it can stream.",
            (
                (shape or self.provider, f"reads no {'streamed' if stream else 'plain'} recording")
                for shape, stream in sorted(needed)
            ),
        )

    def test_a_renamed_key_is_never_misread(self, bench: Bench) -> None:
        def findings(recording: Recording) -> Iterator[tuple[str, str | None]]:
            keys: set[str] = set()
            self.rewrite(recording.content, _damage.noting_keys(recording, keys))
            if not keys:
                yield recording.name, "the suite finds no JSON in it; override `rewrite`"
            for key in sorted(keys.difference(self.optional_keys)):
                body = self.rewrite(recording.content, _damage.renaming(recording, key))
                yield f"{recording.name}, with {key!r} renamed", self._damaged(bench, recording, body)

        report(
            "A renamed key gives a CallError or the whole answer. List in `optional_keys` any that cannot be noticed.",
            (finding for recording in self._answers for finding in findings(recording)),
        )

    def test_an_unknown_finish_word_is_no_normal_ending(self, bench: Bench) -> None:
        def finding(recording: Recording) -> str | None:
            original = self._replay(bench, recording)
            if not isinstance(original, LlmResponse) or not original.raw_finish_reason:
                return None
            body = self.rewrite(recording.content, _damage.replacing(recording, original.raw_finish_reason))
            outcome = self._replay(bench, recording, body)
            if _damage.NONSENSE.encode() not in body or not isinstance(outcome, LlmResponse):
                return None
            stays_blocked = outcome.finish_reason is original.finish_reason is FinishReason.SAFETY
            if stays_blocked or outcome.finish_reason is FinishReason.OTHER:
                return None
            return f"takes {_damage.NONSENSE!r} for {outcome.finish_reason}"

        report(
            "An unknown finish word is drift: pass `reply.finish` no meaning for it.",
            ((recording.name, finding(recording)) for recording in self._answers),
        )

    def test_an_unknown_kind_of_content_is_never_dropped(self, bench: Bench) -> None:
        def findings(recording: Recording) -> Iterator[tuple[str, str | None]]:
            kinds: set[str] = set()
            self.rewrite(recording.content, _damage.noting_kinds(recording, kinds))
            for kind in sorted(kinds):
                body = self.rewrite(recording.content, _damage.replacing(recording, kind, _damage.KIND_KEYS))
                outcome = self._replay(bench, recording, body)
                if isinstance(outcome, LlmResponse) and _damage.NONSENSE in repr(outcome.message):
                    continue  # it is kept, as an opaque part
                finding = silent_damage(outcome, recording.expected, bench.build(recording.entry))
                yield f"{recording.name}, with the type {kind!r} renamed", finding

        # Streams are left out, since some vendors ask clients to skip events that they do not know.
        report(
            "A part of an unknown type gives a CallError or the whole answer.",
            (finding for recording in self._answers if not recording.stream for finding in findings(recording)),
        )

    def test_new_metadata_is_ignored(self, bench: Bench) -> None:
        report(
            "A new key that replaces nothing changes nothing.",
            (
                (
                    f"{r.name}, with {what}",
                    difference(self._replay(bench, r, self.rewrite(r.content, change)), r.expected),
                )
                for r in self._answers
                for what, change in _damage.additions(r)
            ),
        )

    def test_a_cut_reply_is_never_taken_for_whole(self, bench: Bench) -> None:
        shortest = min((r for r in self._answers if r.stream), key=lambda r: len(r.content), default=None)

        def findings(recording: Recording) -> Iterator[tuple[str, str | None]]:
            body, half = recording.content, len(recording.content) // 2
            offsets: Sequence[int] = _damage.cuts(body) if recording.stream else [half]
            if recording.stream and (self.every_byte or recording is shortest):
                offsets = range(len(body))
            for offset in offsets:
                yield f"{recording.name}, ended at byte {offset}", self._damaged(bench, recording, body[:offset])
            yield f"{recording.name}, hung up on", self._damaged(bench, recording, body[:half], end="cut")

        report(
            "A reply that is cut short gives a CallError, unless the whole answer had arrived.",
            (finding for recording in self._answers for finding in findings(recording)),
        )

    def test_a_reply_may_be_split_anywhere(self, bench: Bench) -> None:
        def findings(r: Recording) -> Iterator[tuple[str, str | None]]:
            outcome = self._replay(bench, r, *_damage.pieces(r.content), gap=_GAP)
            yield f"{r.name}, in pieces", difference(outcome, r.expected)
            # A socket joins small writes, so only the framing itself can be given every split.
            llm = bench.build(r.entry)
            if r.stream and isinstance(llm, HttpLlm):
                yield r.name, _split_difference(llm, r.content)

        report(
            "How a reply is split into packets changes nothing.",
            (finding for recording in self._answers for finding in findings(recording)),
        )

    def test_one_instance_serves_concurrent_calls(self, bench: Bench) -> None:
        replies = [recording.canned(*_damage.halves(recording.content), gap=0.02) for recording in self._all]
        self._vendor.play(lambda request: replies[int(re.findall(rb"Replay number (\d+)", request.body)[0])])
        groups: dict[BaseLlm, list[tuple[str, Recording]]] = {}
        for index, recording in enumerate(self._all):
            groups.setdefault(bench.build(recording.entry), []).append((f"Replay number {index}", recording))
        findings = []
        for llm, group in groups.items():
            cases = group * max(2, 32 // len(group))
            outcomes = ask_at_once(llm, [(prompt, Way.of(r)) for prompt, r in cases])
            findings += [(r.name, difference(got, r.expected)) for (_, r), got in zip(cases, outcomes, strict=True)]
        report("One instance serves many calls, threads and event loops. Keep a call's state off `self`.", findings)

    def test_failures_are_typed(self, bench: Bench) -> None:
        failures = {
            "HTTP 401": (Canned([b"Who are you?"], 401), "AuthenticationError"),
            "HTTP 429": (Canned([b"Slow down"], 429), "RateLimitError"),
            "HTTP 503": (Canned([b"<html>Try later</html>"], 503, _HTML), "TransientError"),
            "HTTP 401 in JSON": (Canned.json(_ERROR, 401), "AuthenticationError"),
            "HTTP 429 in JSON": (Canned.json(_ERROR, 429), "RateLimitError"),
            "HTTP 500 in JSON": (Canned.json(_ERROR, 500), "TransientError"),
            "no response": (Canned(end="reset"), "TransientError"),
            "a redirect": (Canned([b""], 307, {"location": f"{self._vendor.url}/elsewhere"}), "CallError"),
            "an HTML page": (Canned([b"<html>Sign in</html>"], 200, _HTML), "CallError"),
            "an empty body": (Canned([b""]), "CallError"),
            "an empty object": (Canned.json({}), "CallError"),
            "null": (Canned.json(None), "CallError"),
        }
        findings = []
        for llm, way in self._modes(bench):
            for failure, (canned, error) in failures.items():
                what = f"{way.name}, {failure}"
                findings.append((what, difference(self._call(llm, way, canned), Expected(error=error))))
                if len(self._vendor.requests) > 1 and canned.status in (307, 429, 503):
                    findings.append((what, "is followed by another request; retries are the catalog's to make"))
        report("Each failure is a CallError of the class that says what a route can do about it.", findings)

    def test_a_timeout_ends_the_call(self, bench: Bench) -> None:
        modes = self._modes(bench)
        findings = []
        pause = 1.5 * LATE_SECONDS
        for what, canned in {"silence": Canned(delay=pause), "a stalled body": Canned([b" "], gap=pause)}.items():
            self._vendor.play(canned)
            findings += [(f"{way.name}, {what}", missed_timeout(llm, _PROMPT, way)) for llm, way in modes]
        report(
            "A timeout ends a call. Keep blocking work off the event loop, as BlockingLlm and in_thread do.", findings
        )

    def test_all_of_a_request_is_sent_or_refused(self, bench: Bench) -> None:
        report(
            "Each part, tool and setting changes what is sent, or raises a CapabilityError so that a route moves on.",
            (
                (f"{way.name}, {what}", finding)
                for llm, way in self._modes(bench)
                for what, finding in Sender(llm, way, self._vendor).findings()
            ),
        )

    def test_the_entry_decides_the_model_and_the_credentials(self, bench: Bench) -> None:
        entries = {"`target`": {**bench.entry, "target": f"{bench.entry['target']}-2"}}
        for name, opts in with_each_secret_changed(bench.entry["opts"], _CANARY):
            entries[f"the credential `{name}`"] = {**bench.entry, "opts": opts}
        findings = []
        for what, entry in entries.items():
            other = bench.boot(entry)
            for way in ways_of(other):
                usual, changed = (Sender(llm, way, self._vendor).send(_PROMPT) for llm in (bench.build(), other))
                if usual.requests and usual.requests == changed.requests:
                    findings.append((f"{way.name}, {what}", "changes nothing in the request"))
        report("The entry's target and each of its credentials change what is sent.", findings)

    def test_no_secret_is_shown(self, bench: Bench, caplog: pytest.LogCaptureFixture) -> None:
        caplog.set_level(logging.DEBUG)
        said = f"The key {_CANARY} is not valid"
        echo = {"error": {"message": said, "code": _CANARY}, "message": said, _CANARY: said}
        echoes = [Canned.json(echo, status) for status in (200, 400, 401, 500)]
        echoes += [Canned([said.encode()], 403), Canned([said.encode()]), Canned.events([echo]), Canned(end="reset")]
        trials = [(llm, way, canned) for llm, way in self._modes(bench) for canned in echoes]
        for r in self._all:
            if r.expected.error:
                body = self.rewrite(r.content, _damage.each_object(r, _with_canary))
                trials.append((bench.build(r.entry), Way.of(r), r.canned(body)))
        shown = []
        for llm, way, canned in trials:
            outcome = self._call(llm, way, canned)
            if isinstance(outcome, Exception):
                shown.append(("the error", _everything_in(outcome)))
            shown += [("the URL", request.path) for request in self._vendor.requests]
            shown.append(("the repr of the model or its options", f"{llm!r} {getattr(llm, 'options', '')!r}"))
        shown.append(("the log", caplog.text))
        report(
            "No secret appears in an error, URL, repr or log, even when the server echoes it.",
            ((where, "shows the secret") for where, text in shown if _CANARY in text),
        )

    def test_no_ambient_credentials_are_sought(self, bench: Bench) -> None:
        opts = bench.entry["opts"]
        keyless = {name: value for name, value in opts.items() if _CANARY not in json.dumps(value, default=str)}
        for entry in (bench.entry, {**bench.entry, "opts": keyless}):
            with suppress(CatalogError):  # to refuse an entry without credentials is right
                self._call(bench.boot(entry), PLAIN, Canned([b"Who are you?"], 401))
        bench.report_attempts("An adapter uses the credentials and the server that the catalog names, and no others.")

    def _modes(self, bench: Bench) -> list[tuple[BaseLlm, Way]]:
        """One adapter of each class and protocol, for each way in which it can be called."""
        modes = {}
        for llm in [bench.build(), *(bench.build(recording.entry) for recording in self._all)]:
            for way in ways_of(llm):
                kind = type(llm), way.name, *_versions(llm)
                if kind not in modes and not isinstance(self._call(llm, way, Canned(status=400)), CapabilityError):
                    modes[kind] = llm, way
        return list(modes.values())

    def _call(self, llm: BaseLlm, way: Way, canned: Canned) -> Outcome:
        self._vendor.requests.clear()
        self._vendor.play(canned)
        return llm.runtime.run(ask(llm, _PROMPT, way))

    def _replay(self, bench: Bench, recording: Recording, *chunks: bytes, **how: Any) -> Outcome:
        return self._call(bench.build(recording.entry), Way.of(recording), recording.canned(*chunks, **how))

    def _damaged(self, bench: Bench, recording: Recording, body: bytes, **how: Any) -> str | None:
        outcome = self._replay(bench, recording, body, **how)
        return silent_damage(outcome, recording.expected, bench.build(recording.entry))


def _label(shape: ResponseShape | type[ResponseShape]) -> str:
    return f"{shape.name} {shape.version}"


def _versions(llm: BaseLlm) -> list[tuple[str, bool]]:
    """Each version that needs a recording, and whether a streamed one. An adapter without shapes has one, unnamed."""
    if not isinstance(llm, HttpLlm):
        return [("", False)]
    streams = [shape for shape in llm.accepted_shapes if shape.reads_streams()]
    return [(_label(shape), False) for shape in llm.accepted_shapes] + [(_label(shape), True) for shape in streams]


def _split_difference(llm: HttpLlm[Any], body: bytes) -> str | None:
    def events(*chunks: bytes) -> object:
        framing = type(llm).framing()
        try:
            return [event for chunk in chunks for event in framing.feed(chunk)] + framing.close()
        except Exception as error:
            return repr(error)

    whole = events(body)
    if events(*(body[at : at + 1] for at in range(len(body)))) != whole:
        return "the framing gives other events when it is fed one byte at a time"
    differing = (at for at in _damage.cuts(body)[1:] if events(body[:at], body[at:]) != whole)
    return next((f"the framing gives other events when it is split at byte {at}" for at in differing), None)


def _with_canary(node: Json) -> Json:
    """Adds the secret to every value that reads as a sentence."""
    return {key: f"{v} {_CANARY}" if isinstance(v, str) and " " in v else v for key, v in node.items()}


def _everything_in(error: BaseException) -> str:
    """What a logger or an error tracker can reach, even where `from None` hides it from a traceback."""
    fields = vars(error) | {"partial": None}  # that is the model's own output
    linked = error.__cause__ or error.__context__
    return f"{traceback.format_exception_only(error)} {error!r} {fields} {_everything_in(linked) if linked else ''}"
