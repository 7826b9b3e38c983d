"""Proposes a cause of death from a patient's documents, with a rationale that can be audited."""

from clingate_agents.adjudication.adjudicator import Adjudicator
from clingate_agents.adjudication.audit import Check, audit
from clingate_agents.adjudication.case import Case, Interval
from clingate_agents.adjudication.cleart import Cleart
from clingate_agents.adjudication.events import Event
from clingate_agents.adjudication.gating import read_labels
from clingate_agents.adjudication.nodes import Finding
from clingate_agents.adjudication.report import to_html
from clingate_agents.adjudication.result import Adjudication
from clingate_agents.adjudication.tree import Tree

__all__ = [
    "Adjudication",
    "Adjudicator",
    "Case",
    "Check",
    "Cleart",
    "Event",
    "Finding",
    "Interval",
    "Tree",
    "audit",
    "read_labels",
    "to_html",
]
