"""Compares the sources, steps and log probabilities that we read from recordings with the openai SDK's own parse.

    python plugins/openai_adapter/checks/grounding_openai.py RECORDINGS_FOLDER

Exit status 0 means that they agree for every recording that has any.
"""

import sys
from typing import Any, NamedTuple

import openai
from replay_vendors import Case, play, read_cases

import modelbay
from modelbay.testing import LoopbackVendor


class Grounding(NamedTuple):
    #: Each source's URL or name, and the text that it supports.
    citations: set[tuple[str | None, str]]
    steps: int
    logprobs: list[tuple[str, float, int]]


def ours(response: modelbay.LlmResponse) -> Grounding:
    return Grounding(
        {(cited.url or cited.title, response.text[cited.start : cited.end or 0]) for cited in response.citations},
        sum(isinstance(part, modelbay.VendorStep) for part in response.message.parts),
        [(token.token, token.logprob, len(token.top)) for token in response.logprobs],
    )


def of_responses(client: Any, stream: bool) -> Grounding:
    reply = client.responses.create(model="m", input="Hello", stream=stream)
    if stream:
        events = list(reply)
        items = [event.item for event in events if event.type == "response.output_item.done"]
    else:
        items = reply.output
    parts = [part for item in items if item.type == "message" for part in item.content if part.type == "output_text"]
    return Grounding(
        {_cited(annotation, part.text) for part in parts for annotation in part.annotations or ()},
        sum(item.type.endswith("_call") and item.type != "function_call" for item in items),
        _tokens([token for part in parts for token in part.logprobs or ()]),
    )


def of_chat(client: Any, stream: bool) -> Grounding:
    reply = client.chat.completions.create(model="m", messages=[], stream=stream)
    documents = list(reply) if stream else [reply]
    choices = [choice for document in documents for choice in document.choices or ()]
    messages = [choice.delta if stream else choice.message for choice in choices]
    listed = {(url, "") for document in documents for url in getattr(document, "citations", None) or ()}
    annotated = {
        _cited(annotation.url_citation, message.content)
        for message in messages
        for annotation in getattr(message, "annotations", None) or ()
        if annotation.type == "url_citation"
    }
    return Grounding(
        listed | annotated,
        sum(len(getattr(message, "executed_tools", None) or ()) for message in messages),
        _tokens([token for choice in choices if choice.logprobs for token in choice.logprobs.content or ()]),
    )


def _cited(annotation: Any, text: str) -> tuple[str | None, str]:
    if not hasattr(annotation, "url"):
        return annotation.filename, ""
    return annotation.url, text[annotation.start_index : annotation.end_index]


def _tokens(tokens: list[Any]) -> list[tuple[str, float, int]]:
    return [(token.token, token.logprob, len(token.top_logprobs or ())) for token in tokens]


def compare(case: Case, vendor: LoopbackVendor, client: openai.OpenAI) -> tuple[Grounding, Grounding] | None:
    try:
        response = play(case, vendor)
    except modelbay.CallError:
        return None  # the replay judges these
    parse = of_responses if case["dialect"] == "openai-responses" else of_chat
    return ours(response), parse(client, case["stream"])


def main() -> int:
    grounded = wrong = 0
    with LoopbackVendor() as vendor, openai.OpenAI(base_url=vendor.url, api_key="none", max_retries=0) as client:
        for case in read_cases(__doc__):
            read, expected = compare(case, vendor, client) or ((), ())
            grounded += any(read) or any(expected)
            if read != expected:
                wrong += 1
                print(f"{case['id']}: {read!r:.300} instead of {expected!r:.300}")
    print(f"{grounded - wrong} of {grounded} recordings with sources, steps or log probabilities agree")
    return 1 if wrong or not grounded else 0


if __name__ == "__main__":
    sys.exit(main())
