"""OpenAI, Azure OpenAI and OpenAI-compatible servers."""
