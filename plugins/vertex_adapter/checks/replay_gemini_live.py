"""Replay recorded Gemini Live sessions through `connect()`, on a loopback websocket.

    python plugins/vertex_adapter/checks/replay_gemini_live.py RECORDINGS_FOLDER

The client says what the recording's client said. Our messages must equal the recorded ones, and each
turn must give the expected text, calls, finish reason and usage. Exit status 0 means that all did.
"""

import argparse
import asyncio
import json
import sys
import tempfile
from base64 import urlsafe_b64decode
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any

from aiohttp import web

import modelbay
from modelbay import AudioDelta, Message, Text, TextDelta, ToolResult, TurnComplete
from modelbay.testing import LoopbackVendor

Json = dict[str, Any]
COUNTS = ("input_tokens", "output_tokens", "cached_tokens", "reasoning_tokens")
# Google takes both spellings of a message's kind.
KINDS = {"client_content": "clientContent", "tool_response": "toolResponse"}


def frames(case: Json, direction: str) -> list[Json]:
    found = [frame["data"] for frame in case["frames"] if frame["direction"] == direction]
    return [{KINDS.get(kind, kind): body for kind, body in data.items()} for data in found]


def server_for(case: Json, heard: list[Json]) -> Callable[[web.WebSocketResponse], Awaitable[None]]:
    async def serve(socket: web.WebSocketResponse) -> None:
        for frame in case["frames"]:
            if frame["direction"] == "sent":
                heard.append(await socket.receive_json())
            else:
                await socket.send_bytes(json.dumps(frame["data"]).encode())
        await socket.close()

    return serve


async def say(live: modelbay.LiveSession, message: Json) -> bool:
    """Send a recorded message through the public API, and return whether it asks for an answer."""
    if "toolResponse" in message:
        responses = message["toolResponse"]["functionResponses"]
        await live.send_tool_results(*(ToolResult(each["id"], each["response"]["output"]) for each in responses))
        return True
    content = message["clientContent"]
    turns = [
        Message("user" if turn["role"] == "user" else "assistant", tuple(Text(part["text"]) for part in turn["parts"]))
        for turn in content["turns"]
    ]
    respond: bool = content["turnComplete"]
    await live.send_messages(turns, respond=respond)
    return respond


async def converse(llm: modelbay.BaseLlm, messages: list[Json]) -> list[modelbay.LiveEvent]:
    events = []
    async with asyncio.timeout(20), llm.connect(modality="audio") as live:
        for message in messages:
            if await say(live, message):
                async for event in live:
                    events.append(event)
                    if isinstance(event, TurnComplete):
                        break
        return events + [event async for event in live]


def turn_differences(response: modelbay.LlmResponse, expected: Json) -> list[str]:
    found: dict[str, object] = {
        "text": response.text,
        "has_reasoning": bool(response.reasoning.strip()),
        "tool_calls": [{"name": call.name, "arguments": call.arguments} for call in response.tool_calls],
        "finish": response.finish_reason.value,
        "vendor_finish": response.raw_finish_reason,
    }
    if not expected.get("usage_ambiguous"):
        found["usage"] = response.usage and {count: getattr(response.usage, count) or 0 for count in COUNTS}
    return [f"{key}: {value!r} instead of {expected[key]!r}" for key, value in found.items() if value != expected[key]]


def recorded_audio(case: Json) -> list[bytes]:
    turns = [message.get("serverContent", {}).get("modelTurn", {}) for message in frames(case, "received")]
    parts = [part for turn in turns for part in turn.get("parts", ())]
    return [urlsafe_b64decode(part["inlineData"]["data"]) for part in parts if "inlineData" in part]


def differences(case: Json, vendor: LoopbackVendor, folder: Path) -> list[str]:
    setup, *messages = frames(case, "sent")
    opts = {"base_url": vendor.url, "api_key": "literal:replay-0123456789"}
    target = setup["setup"]["model"].rpartition("/")[2]
    catalog = folder / "catalog.yaml"
    catalog.write_text(json.dumps([{"name": "live", "provider": "gemini", "target": target, "opts": opts}]))
    heard: list[Json] = []
    vendor.websocket = server_for(case, heard)
    try:
        with modelbay.load(catalog) as registry:
            events = asyncio.run(converse(registry.get("live"), messages))
    except (modelbay.CallError, TimeoutError) as error:
        return [repr(error)]
    expected = case["expected"]
    responses = [event.response for event in events if isinstance(event, TurnComplete)]
    checks = {
        "the number of turns": len(responses) == len(expected["turns"]),
        "the text deltas": "".join(event.text for event in events if isinstance(event, TextDelta)) == expected["text"],
        "the audio": [event.data for event in events if isinstance(event, AudioDelta)] == recorded_audio(case),
        "our messages": heard[1:] == messages and heard[0]["setup"]["model"] == setup["setup"]["model"],
    }
    wrong = [f"a difference in {name}" for name, right in checks.items() if not right]
    for response, turn in zip(responses, expected["turns"], strict=False):
        wrong += turn_differences(response, turn)
    return wrong


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("recordings", type=Path)
    with (parser.parse_args().recordings / "gemini-live.jsonl").open(encoding="utf-8") as lines:
        cases = [json.loads(line) for line in lines]
    right = 0
    with LoopbackVendor() as vendor, tempfile.TemporaryDirectory() as folder:
        for case in cases:
            if wrong := differences(case, vendor, Path(folder)):
                print(f"{case['id']}: {'; '.join(wrong)}")
            else:
                right += 1
    print(f"gemini-live: {right} of {len(cases)} right")
    return 0 if cases and right == len(cases) else 1


if __name__ == "__main__":
    sys.exit(main())
