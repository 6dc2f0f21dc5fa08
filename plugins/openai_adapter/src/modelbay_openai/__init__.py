"""OpenAI, Azure OpenAI and OpenAI-compatible servers, for modelbay.

`ChatLlm`, `ChatShape` and `ServerOptions` are for other plugins whose servers speak Chat Completions.
"""

from ._chat import ChatLlm
from ._chat_shape import ChatShape
from ._options import ServerOptions
from ._providers import modelbay_provider_factory

__all__ = ["ChatLlm", "ChatShape", "ServerOptions", "modelbay_provider_factory"]
