"""Agents that ask the gate before they call an LLM. They need the `agents` extra."""

from clingate_agents.adjudication import Adjudication, Adjudicator
from clingate_agents.doctor import Consultation, Doctor, Step
from clingate_agents.llm import LLM, LLMError, Reply
from clingate_agents.prescreen import Prescreener, Trial, Worksheet, parse_trial, read_trial
from clingate_agents.records import Document, Record, read_records

__all__ = [
    "LLM",
    "Adjudication",
    "Adjudicator",
    "Consultation",
    "Doctor",
    "Document",
    "LLMError",
    "Prescreener",
    "Record",
    "Reply",
    "Step",
    "Trial",
    "Worksheet",
    "parse_trial",
    "read_records",
    "read_trial",
]
