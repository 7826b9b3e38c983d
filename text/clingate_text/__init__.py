"""The one reader of clinical text. It imports nothing else of clingate."""

from clingate_text.assertion import Stance, Status, denied_spans, stances, status
from clingate_text.rules import SPLITTER_RULES
from clingate_text.sentences import Sentence, SentenceFinder
from clingate_text.splitter import ROLES, Fact, Splitter

_SPLITTER = Splitter(SPLITTER_RULES)
split = _SPLITTER.split
find_sentences = _SPLITTER.sentences

__all__ = [
    "ROLES",
    "SPLITTER_RULES",
    "Fact",
    "Sentence",
    "SentenceFinder",
    "Splitter",
    "Stance",
    "Status",
    "denied_spans",
    "find_sentences",
    "split",
    "stances",
    "status",
]
