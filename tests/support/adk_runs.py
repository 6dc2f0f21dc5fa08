"""Runs agents on ADK's real runner."""

from google.adk.agents import RunConfig
from google.adk.agents.run_config import StreamingMode
from google.adk.models.llm_request import LlmRequest
from google.adk.runners import Runner
from google.adk.sessions import InMemorySessionService
from google.genai import types

from modelbay.adk import CatalogLlm


def content(role, *parts):
    return types.Content(role=role, parts=[types.Part(text=part) if isinstance(part, str) else part for part in parts])


def runner(agent, sessions=None):
    sessions = sessions or InMemorySessionService()
    return Runner(app_name="app", agent=agent, session_service=sessions, auto_create_session=True)


async def run(agent, *parts, stream=False, sessions=None):
    """The events of one user turn."""
    config = RunConfig(streaming_mode=StreamingMode.SSE if stream else StreamingMode.NONE)
    message = content("user", *parts)
    events = runner(agent, sessions).run_async(user_id="u", session_id="s", new_message=message, run_config=config)
    return [event async for event in events]


async def ask(llm, *contents, stream=False, **config):
    """The responses to one request, without an agent."""
    request = LlmRequest(
        contents=list(contents or [content("user", "Hi")]), config=types.GenerateContentConfig(**config)
    )
    return [response async for response in CatalogLlm(llm).generate_content_async(request, stream)]


def text_of(event):
    return "".join(part.text or "" for part in event.content.parts if not part.thought) if event.content else ""
