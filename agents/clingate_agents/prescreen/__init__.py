"""Clinical-trial prescreening: the gate reads every criterion, and the LLM only the hard ones."""

from clingate_agents.prescreen.evidence import Evidence
from clingate_agents.prescreen.findings import LABELS, Assessment, Call, Finding
from clingate_agents.prescreen.prescreener import Prescreener
from clingate_agents.prescreen.scope import for_cohort
from clingate_agents.prescreen.trial import Criterion, Trial, TrialError
from clingate_agents.prescreen.trial_files import read_trial, save_trial
from clingate_agents.prescreen.trial_text import parse_trial
from clingate_agents.prescreen.worksheet import Worksheet

__all__ = [
    "LABELS",
    "Assessment",
    "Call",
    "Criterion",
    "Evidence",
    "Finding",
    "Prescreener",
    "Trial",
    "TrialError",
    "Worksheet",
    "for_cohort",
    "parse_trial",
    "read_trial",
    "save_trial",
]
