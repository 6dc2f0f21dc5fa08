"""Replays recorded Realtime sessions through `connect()`, over a loopback websocket.

    python plugins/openai_adapter/checks/replay_openai_realtime.py RECORDINGS_FOLDER

Exit status 0 means that every turn of every session came out as expected.
"""

import argparse
import asyncio
import json
import sys
import tempfile
from pathlib import Path
from typing import Any

from aiohttp import web

import modelbay
from modelbay.testing import LoopbackVendor

Case = dict[str, Any]
COUNTS = ("input_tokens", "output_tokens", "cached_tokens", "reasoning_tokens")
#: The client's frames that the recorded server waited for.
CUES = ("session.update", "response.create")


def frames(case: Case) -> list[tuple[str, dict[str, Any]]]:
    return [
        (frame["direction"], json.loads(frame["data"]) if isinstance(frame["data"], str) else frame["data"])
        for frame in case["frames"]
    ]


async def serve(case: Case, socket: web.WebSocketResponse) -> None:
    for direction, frame in frames(case):
        if direction == "received":
            await socket.send_json(frame)
        elif frame["type"] in CUES:
            while (await socket.receive_json())["type"] != frame["type"]:
                pass
    await socket.close()


async def converse(case: Case, llm: modelbay.BaseLlm) -> list[modelbay.LiveEvent]:
    events = []
    async with asyncio.timeout(30), llm.connect() as live:
        if any(frame["type"] == "input_audio_buffer.append" for _, frame in frames(case)):
            await live.send_audio(bytes(480))
        else:
            await live.send("Hello")
        async for event in live:
            events.append(event)
            if isinstance(event, modelbay.ToolCall):
                await live.send_tool_results(modelbay.ToolResult.of(event, "done"))
    return events


def differences(case: Case, events: list[modelbay.LiveEvent]) -> list[str]:
    expected = case["expected"]
    turns = [event.response for event in events if isinstance(event, modelbay.TurnComplete)]
    spoken = sum(frame["type"].endswith("audio.delta") for _, frame in frames(case))
    pairs: dict[str, tuple[object, object]] = {
        "turns": (len(turns), len(expected["turns"])),
        "deltas": ("".join(event.text for event in events if isinstance(event, modelbay.TextDelta)), expected["text"]),
        "audio": (sum(isinstance(event, modelbay.AudioDelta) for event in events), spoken),
        "call events": (sum(isinstance(event, modelbay.ToolCall) for event in events), len(expected["tool_calls"])),
    }
    for number, (turn, wanted) in enumerate(zip(turns, expected["turns"], strict=False), 1):
        found = {
            "text": turn.text,
            "tool_calls": [{"name": call.name, "arguments": call.arguments} for call in turn.tool_calls],
            "finish": turn.finish_reason.value,
            "usage": turn.usage and {count: getattr(turn.usage, count) or 0 for count in COUNTS},
        }
        pairs |= {f"turn {number} {key}": (value, wanted[key]) for key, value in found.items()}
    return [f"{name}: {found!r} instead of {wanted!r}" for name, (found, wanted) in pairs.items() if found != wanted]


def replay(case: Case, folder: Path) -> list[str]:
    with LoopbackVendor() as vendor:
        vendor.websocket = lambda socket: serve(case, socket)
        entry = {
            "name": "replayed",
            "provider": case["vendor"] if case["vendor"] in ("openai", "azure") else "openai-compatible",
            "target": "some-model",
            "opts": {"base_url": f"{vendor.url}/v1", "api_key": "literal:replay-0123456789"},
        }
        catalog = folder / "catalog.yaml"
        catalog.write_text(json.dumps([entry]), encoding="utf-8")
        with modelbay.load(catalog) as registry:
            try:
                return differences(case, asyncio.run(converse(case, registry.get("replayed"))))
            except (modelbay.CallError, TimeoutError) as error:
                return [repr(error)]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("recordings", type=Path)
    with (parser.parse_args().recordings / "openai-realtime.jsonl").open(encoding="utf-8") as lines:
        cases = [json.loads(line) for line in lines]
    with tempfile.TemporaryDirectory() as folder:
        wrong = {case["id"]: found for case in cases if (found := replay(case, Path(folder)))}
    for name, found in wrong.items():
        sys.stdout.write(f"wrong {name}: {'; '.join(found)}\n")
    sys.stdout.write(f"openai-realtime: {len(cases) - len(wrong)} right, {len(wrong)} wrong\n")
    return 0 if cases and not wrong else 1


if __name__ == "__main__":
    sys.exit(main())
