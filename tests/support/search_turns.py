"""Two turns on each vendor's wire: a search with a call to `weather`, and then an answer that cites a page."""

from support import anthropic_replies as claude
from support import google_wire as gemini
from support import openai_replies as openai

TARGETS = {"gemini": "gemini-3-flash-preview", "openai": "gpt-5.4", "anthropic": "claude-sonnet-4-6"}
PAGE = {"url": "https://a.example", "title": "a"}
OPENING, CLAIM = "Tromsø: ", "it snøws."


def gemini_turns(stream):
    search = {"id": "s1", "toolType": "GOOGLE_SEARCH_WEB"}
    searched = [{"toolCall": search | {"args": {"queries": ["north"]}}}, {"toolResponse": search}]
    sources = gemini.grounded(["snow"], [gemini.web("a")], gemini.support(OPENING + CLAIM, CLAIM, 0))
    first = gemini.answer(*searched, gemini.call("weather", {"city": "Tromsø"}, "c2ln"))
    return gemini.saying(first), gemini.saying(gemini.answer(OPENING + CLAIM, **sources))


def openai_turns(stream):
    def search(name, query):
        action = {"type": "search", "query": query}
        return {"type": "web_search_call", "id": name, "status": "completed", "action": action}

    said = openai.message_item(OPENING + CLAIM)
    span = {"start_index": len(OPENING), "end_index": len(OPENING + CLAIM)}
    said["content"][0]["annotations"] = [{"type": "url_citation", **PAGE, **span}]
    first = openai.responses_reply(stream, search("s1", "north"), openai.call_item(arguments='{"city": "Tromsø"}'))
    return first, openai.responses_reply(stream, search("s2", "snow"), said)


def anthropic_turns(stream):
    def search(name, query):
        found = [{"type": "web_search_result", **PAGE, "encrypted_content": "x"}]
        used = {"type": "server_tool_use", "id": name, "name": "web_search", "input": {"query": query}}
        return used, {"type": "web_search_tool_result", "tool_use_id": name, "content": found}

    citation = {"type": "web_search_result_location", **PAGE, "cited_text": "Snow", "encrypted_index": "x"}
    first = claude.message(*search("s1", "north"), claude.tool_use(city="Tromsø"), stop="tool_use")
    second = claude.message(*search("s2", "snow"), claude.text(OPENING), claude.text(CLAIM) | {"citations": [citation]})
    return claude.answering(first), claude.answering(second)


SEARCH_TURNS = {"gemini": gemini_turns, "openai": openai_turns, "anthropic": anthropic_turns}
