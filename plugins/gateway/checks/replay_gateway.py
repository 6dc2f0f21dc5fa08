"""Replay the recorded replies of every dialect through the gateway, as Chat Completions and as Responses.

Usage: python plugins/gateway/checks/replay_gateway.py FOLDER_OF_RECORDINGS

The cases and their judge are those of `checks/replay.py` beside that folder. The client is the openai package.
"""

import importlib
import json
import os
import re
import subprocess
import sys
import tempfile
from collections import Counter
from functools import partial
from pathlib import Path
from typing import Any

import openai

KEY = "replay-0123456789"
HELLO: Any = [{"role": "user", "content": "Hello"}]
FINISH = {"length": "max_tokens", "content_filter": "safety", "max_output_tokens": "max_tokens"}


def ask_chat(client: openai.OpenAI, name: str, streamed: bool) -> dict[str, Any]:
    calls: list[Any]
    if streamed:
        usage_too: Any = {"include_usage": True}
        chunks = list(client.chat.completions.create(model=name, messages=HELLO, stream=True, stream_options=usage_too))
        deltas = [choice.delta for chunk in chunks for choice in chunk.choices]
        text = "".join(delta.content or "" for delta in deltas)
        calls = [call for delta in deltas for call in delta.tool_calls or ()]
        finish, usage = str(chunks[-2].choices[0].finish_reason), chunks[-1].usage
    else:
        whole = client.chat.completions.create(model=name, messages=HELLO)
        choice, usage = whole.choices[0], whole.usage
        text, calls, finish = choice.message.content or "", choice.message.tool_calls or [], choice.finish_reason
    counts = usage and {
        "input_tokens": usage.prompt_tokens,
        "output_tokens": usage.completion_tokens,
        "cached_tokens": usage.prompt_tokens_details and usage.prompt_tokens_details.cached_tokens,
        "reasoning_tokens": usage.completion_tokens_details and usage.completion_tokens_details.reasoning_tokens,
    }
    return answer(text, [call.function for call in calls if hasattr(call, "function")], finish, counts)


def ask_responses(client: openai.OpenAI, name: str, streamed: bool) -> dict[str, Any]:
    response: Any
    if streamed:
        events: list[Any] = list(client.responses.create(model=name, input="Hello", stream=True))
        response = events[-1].response
        text = "".join(event.delta for event in events if event.type == "response.output_text.delta")
    else:
        response = client.responses.create(model=name, input="Hello")
        text = response.output_text
    calls = [item for item in response.output if item.type == "function_call"]
    finish = response.incomplete_details.reason if response.incomplete_details else "tool_calls" if calls else "stop"
    usage = response.usage
    counts = usage and {
        "input_tokens": usage.input_tokens,
        "output_tokens": usage.output_tokens,
        "cached_tokens": usage.input_tokens_details.cached_tokens,
        "reasoning_tokens": usage.output_tokens_details.reasoning_tokens,
    }
    return answer(text, calls, finish, counts)


def answer(text: str, calls: list[Any], finish: str, usage: object) -> dict[str, Any]:
    tool_calls = [{"name": call.name, "arguments": json.loads(call.arguments)} for call in calls]
    return {"text": text, "tool_calls": tool_calls, "finish": FINISH.get(finish, finish), "usage": usage}


def main(recordings: Path) -> int:
    sys.path.insert(0, str(recordings.parent / "checks"))
    replay = importlib.import_module("replay")
    vendor = replay.Vendor()
    cases = [case for dialect in replay.ANSWER_KEYS for case in replay.read_cases(recordings, dialect)]
    for case in cases:
        if "error" in case["expected"]:
            # The gateway withholds most vendors' messages, so here an error is expected and its words are not.
            case["expected"]["error"]["message"] = ""
    entries = {json.dumps(replay.catalog_entry(case, vendor.url)) for case in cases}
    names = {entry: f"m{index}" for index, entry in enumerate(entries)}
    models = [json.loads(entry) | {"name": name} for entry, name in names.items()]
    gateway = {"opts": {"keys": [{"key": "env:REPLAY_KEY", "owner": "replay", "models": ["*"]}]}}
    catalog = {
        "providers": list({each["provider"] for each in models}),
        "plugins": {"gateway": gateway},
        "models": models,
    }

    def ask(api: Any, case: dict[str, Any]) -> Any:
        try:
            return api(client, names[json.dumps(replay.catalog_entry(case, vendor.url))], case["stream"])
        except openai.APIError as error:
            return {"error": str(error)}

    totals: Counter[str] = Counter()
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "catalog.yaml").write_text(json.dumps(catalog))
        command = [sys.executable, "-m", "modelbay", "serve", "--port", "0"]
        environment = {**os.environ, "REPLAY_KEY": KEY}
        with subprocess.Popen(
            command, cwd=folder, env=environment, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True
        ) as process:
            try:
                assert process.stdout
                url = re.findall(r"http://\S+", process.stdout.readline())[0]
                client = openai.OpenAI(base_url=url, api_key=KEY, max_retries=0)
                for api in (ask_chat, ask_responses):
                    totals += replay.run(cases, ["recorded", "cut"], vendor, partial(ask, api), True)
            finally:
                process.terminate()
    print(f"total: {replay.summary(totals)}")
    return int(set(totals) != {"right"})


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])))
