"""The agents' one way to an LLM: chat completions, at any OpenAI-compatible server."""

from clingate_agents.llm.client import LLM
from clingate_agents.llm.reply import LLMError, Reply

__all__ = ["LLM", "LLMError", "Reply"]
