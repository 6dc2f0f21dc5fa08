import os

import pytest

# The first name wins over LangSmith's other switches.
os.environ["LANGSMITH_TRACING_V2"] = "false"

#: The cases of langchain-tests that fetch a picture, a sound or a PDF. test_messages.py sends made-up ones.
DOWNLOADS = {
    "test_audio_inputs",
    "test_image_inputs",
    "test_image_tool_message",
    "test_pdf_inputs",
    "test_pdf_tool_message",
}


def pytest_pycollect_makeitem(name):
    return [] if name in DOWNLOADS else None


@pytest.fixture(params=["invoke", "ainvoke", "stream", "astream"])
def call(request):
    """Calls a model in one of the four ways, and gives the whole message."""

    async def call(model, *args, **kwargs):
        result = getattr(model, request.param)(*args, **kwargs)
        if request.param.endswith("invoke"):
            return await result if request.param == "ainvoke" else result
        first, *others = [chunk async for chunk in result] if request.param == "astream" else result
        return first + others

    return call
