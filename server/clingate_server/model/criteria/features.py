"""What the learned head reads: the rules' findings, the criterion's wording, and how near each
fact is to it in words and in meaning."""

import math
import re
import zlib
from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from clingate_server.model.criteria.conditions import Finding, Outcome, Term, Threshold
from clingate_server.model.criteria.parse import Criterion, parse
from clingate_server.model.criteria.person import person
from clingate_server.model.criteria.record import Record, closure
from clingate_server.model.criteria.rules import Rules
from clingate_server.model.criteria.scan import TERMS
from clingate_server.model.criteria.vocabulary import GRAMMAR, PARENTS, stem
from clingate_server.model.head import State
from clingate_server.model.reading import Floats, Ints, Query, Tensors

BUCKETS = 4096
_KINDS = ("quantity", "ago", "measure", "concept", "deny", "sex", "age", "hedge", "allergy", "list")
_TOPICS = [re.compile(pattern, re.IGNORECASE) for pattern in GRAMMAR["topics"].values()]
_CONSENT, _ADHERENCE = (list(GRAMMAR["topics"]).index(name) for name in ("consent", "adherence"))
# Words match by this many letters, so that "hepatic" finds "hepatitis".
_ROOT = 5
_CACHED_CHARACTERS = 4000


class Wording(NamedTuple):
    """All that depends on the criterion alone."""

    criterion: Criterion
    roots: list[str]
    kinds: frozenset[str]
    topics: list[bool]
    numbers: list[float]
    words: Ints


class Features(NamedTuple):
    exclusion: bool
    finding: Finding
    numbers: Floats
    meaning: Floats
    words: Ints
    # A row for each fact.
    facts: Floats
    # The record has the criterion's words, but of a relative, in doubt, or in another name.
    look_alike: bool
    # The record has at least half of the criterion's words.
    touched: bool
    legible: bool
    record_tokens: int
    criterion_tokens: int


def _wording(query: Query) -> Wording:
    short = len(query.subject) <= _CACHED_CHARACTERS
    return (_cached if short else _analysed)(query.subject, query.question.name == "exclusion")


def _analysed(text: str, exclusion: bool) -> Wording:
    criterion = parse(text, exclusion)
    terms = [token.value for token in criterion.tokens if token.kind in TERMS]
    kinds = {token.kind for token in criterion.tokens}
    words = [stem(word) for word in re.findall(r"[a-z]+|[<>≤≥%]", text.lower())]
    topics = [bool(pattern.search(text[:_CACHED_CHARACTERS])) for pattern in _TOPICS]
    implied = closure(terms)
    numbers = [
        math.log1p(len(words)) / 2,
        math.log1p(len(terms)) / 2,
        *(kind in kinds for kind in _KINDS),
        *(kind in implied for kind in ("@drug", "@event", "@state")),
        any(token.value == "past" for token in criterion.tokens),
        *topics,
    ]
    hashed = np.array(sorted({zlib.crc32(word.encode()) % BUCKETS for word in words}), np.int64)
    return Wording(criterion, sorted(_roots(terms)), implied, topics, numbers, hashed)


_cached = lru_cache(512)(_analysed)


class Patient:
    """All that depends on the record alone."""

    def __init__(self, state: State, weights: Tensors) -> None:
        self._weights, self._tokens = weights, sum(each.tokens for each in state.encoded)
        self.record = Record(state.facts, state.as_of)
        self.person = person(self.record)
        self._windows = self._meanings(np.concatenate([each.vector for each in state.encoded]))
        self._starts = np.cumsum([0, *(len(each.vector) for each in state.encoded[:-1])])
        self._whole = _unit(self._windows.mean(0))
        # The facts that affirm each root of the patient, and those that have it in any way.
        self._affirmed: dict[str, set[int]] = defaultdict(set)
        self._named: dict[str, set[int]] = defaultdict(set)
        for phrase in self.record.phrases:
            own = phrase.stance == "affirmed" and phrase.whose == "patient"
            for root in _roots(closure(phrase.terms)):
                self._named[root].add(phrase.fact)
                if own:
                    self._affirmed[root].add(phrase.fact)
        self._agrees = np.zeros(len(state.facts), np.float32)
        self._agrees[sorted(self._affirmed.get("conse", ()))] = 1
        self._introduces = np.zeros(len(state.facts), np.float32)
        self._introduces[[fact for _, fact in self.person.ages[:1]]] = 1

    def features(self, query: Query) -> Features:
        worded, exclusion = _wording(query), query.question.name == "exclusion"
        rules = Rules(self.record, self.person)
        finding = rules.judge(worded.criterion.condition)
        meaning = self._meanings(query.encoded[0].vector.mean(0))
        near = np.maximum.reduceat(self._windows @ meaning, self._starts)
        clinical = near * (1 - self._agrees)
        shared = np.zeros((2, len(near)), np.float32)
        for root in worded.roots:
            for row, index in zip(shared, (self._affirmed, self._named), strict=True):
                row[list(index.get(root, ()))] += 1 / len(worded.roots)
        found = [
            sum(root in index for root in worded.roots) / max(len(worded.roots), 1)
            for index in (self._affirmed, self._named)
        ]
        nearest = sorted(clinical.tolist())[-3:]
        # The factors put the numbers on one scale, since one penalty holds them all.
        numbers = [
            *(finding.outcome == outcome for outcome in Outcome),
            *_leaves(rules),
            8 * nearest[-1],
            4 * sum(nearest) / len(nearest),
            4 * clinical[0],
            4 * float(self._whole @ meaning),
            4 * (near * self._agrees).max(),
            *(2 * each for each in (*found, shared[0].max())),
            found[0] == 1,
            found[0] == 0,
            *self._fit(worded),
            *worded.numbers,
        ]
        cited = np.zeros(len(near), np.float32)
        cited[list(finding.facts)] = 1
        near[list(self.record.datelines)] = -1
        ones, top = np.ones(len(near)), near.max()
        columns = [
            *(4 * near, 4 * (near - top), near == top),
            *(*shared, shared[1] > 0, cited, self._introduces, self._agrees),
            self._agrees * (worded.topics[_CONSENT] or worded.topics[_ADHERENCE]),
            *(ones * math.log(len(near)), ones * exclusion),
        ]
        return Features(
            exclusion,
            finding,
            np.array(numbers, np.float32),
            meaning,
            worded.words,
            np.array(columns, np.float32).T,
            _looks_alike(rules, finding, *found),
            found[1] >= 0.5,
            worded.criterion.legible,
            self._tokens,
            query.encoded[0].tokens,
        )

    def _fit(self, worded: Wording) -> list[float]:
        """Whether the criterion's topic suits this patient."""
        years, agrees = self.person.years or 40, bool(self._agrees.any())
        fertile = "@fertile" in worded.kinds
        return [
            years < 13,
            self.person.sex == "male",
            fertile and (self.person.sex == "male" or years < 13),
            fertile and self.person.sex == "female" and years >= 50,
            fertile and self.person.sex == "female" and 13 <= years < 50,
            years < 13 and bool(worded.kinds & {"smoking", "alcohol", "substance abuse"}),
            agrees and worded.topics[_CONSENT],
            agrees and worded.topics[_ADHERENCE],
        ]

    def _meanings(self, vectors: Floats) -> Floats:
        return _unit(vectors @ self._weights["meaning.weight"] + self._weights["meaning.bias"])


def _leaves(rules: Rules) -> list[float]:
    """The share of single conditions with each outcome, and whether any term or bound has it."""
    counts = Counter(finding.outcome for _, finding in rules.leaves)
    seen = {(type(leaf), finding.outcome) for leaf, finding in rules.leaves}
    watched = (Outcome.NOT_MET, Outcome.MISSING, Outcome.UNSURE, Outcome.MET)
    shares = [counts[o] / max(len(rules.leaves), 1) for o in (*watched, Outcome.NOT_APPLICABLE)]
    return [*shares, *((kind, o) in seen for kind in (Term, Threshold) for o in watched)]


def _looks_alike(rules: Rules, finding: Finding, affirmed: float, named: float) -> bool:
    terms = [(leaf, found) for leaf, found in rules.leaves if isinstance(leaf, Term)]
    if finding.outcome == Outcome.UNSURE:
        plain = all(leaf.whose == "patient" for leaf, _ in terms) and not rules.negated
        return plain and bool(terms) and affirmed == 0 < named
    known = all(term in PARENTS for leaf, _ in terms for term in leaf.terms)
    of_another = any(found.facts and found.outcome == Outcome.UNMENTIONED for _, found in terms)
    return of_another or (bool(terms) and known and named > 0)


def _roots(terms: Sequence[str] | frozenset[str]) -> set[str]:
    words = (word for term in terms if term[0] != "@" for word in term.split())
    return {word[:_ROOT] for word in words if word not in GRAMMAR["vague"]}


def _unit(vectors: Floats) -> Floats:
    return vectors / np.sqrt((vectors * vectors).sum(-1, keepdims=True))  # type: ignore[no-any-return]
