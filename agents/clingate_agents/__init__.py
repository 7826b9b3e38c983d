"""Agents that ask the gate before they call an LLM. They need the `agents` extra."""

from clingate_agents.doctor import Consultation, Doctor, Step
from clingate_agents.llm import LLM, LLMError, Reply

__all__ = ["LLM", "Consultation", "Doctor", "LLMError", "Reply", "Step"]
