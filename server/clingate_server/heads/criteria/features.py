"""What the learned head reads: the rules' findings, the criterion's wording, and how near each
fact is to it in words and in meaning."""

import math
import re
import zlib
from collections import defaultdict
from collections.abc import Sequence
from datetime import date
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np

from clingate_server.encoder.encoder import Encoder, unit
from clingate_server.heads.criteria.accounts import Accounts
from clingate_server.heads.criteria.bearing import Words
from clingate_server.heads.criteria.conditions import SETTLED, Finding, Outcome, Term, Threshold
from clingate_server.heads.criteria.parse import Criterion, parse
from clingate_server.heads.criteria.person import person
from clingate_server.heads.criteria.record import Record, closure
from clingate_server.heads.criteria.rules import Rules
from clingate_server.heads.criteria.scan import TERMS
from clingate_server.heads.criteria.systems import Systems, systems
from clingate_server.heads.criteria.vocabulary import GRAMMAR, PARENTS, stem
from clingate_server.reading import Encoded, Floats, Ints
from clingate_text import Fact

BUCKETS = 4096
_KINDS = ("quantity", "ago", "measure", "concept", "deny", "sex", "age", "hedge", "allergy", "list")
_TOPICS = {name: re.compile(pattern, re.IGNORECASE) for name, pattern in GRAMMAR["topics"].items()}
# Words match by this many letters, so that "hepatic" finds "hepatitis".
_ROOT = 5
_HABITS = GRAMMAR["habits"]
_SHARED_TOPICS = ("habits", "mind", "cognition", "surgery")
_CACHED_CHARACTERS = 4000
_ONE_HOT = [[float(outcome == other) for other in Outcome] for outcome in Outcome]
_WATCHED = (Outcome.NOT_MET, Outcome.MISSING, Outcome.UNSURE, Outcome.MET)
_READ = (*SETTLED, Outcome.NOT_APPLICABLE)
_COUNTED = (*_WATCHED, Outcome.NOT_APPLICABLE)
_PAIRS = [(kind, outcome) for kind in (Term, Threshold) for outcome in _WATCHED]


class Wording(NamedTuple):
    """All that depends on the criterion alone."""

    criterion: Criterion
    roots: list[str]
    kinds: frozenset[str]
    systems: frozenset[str]
    topics: dict[str, bool]
    numbers: Floats
    words: Ints


class Features(NamedTuple):
    exclusion: bool
    finding: Finding
    numbers: Floats
    wording: Wording
    meaning: Floats
    # A row for each fact.
    facts: Floats
    # The record has the criterion's words, but of a relative, in doubt, or in another name.
    look_alike: bool
    # It holds only if the record's silence denies something that the rules have no name for.
    unknowable: bool
    # The facts that name its subject, and those that only have a word or a body system of it.
    relevant: frozenset[int]
    related: frozenset[int]
    # The rules understood both the criterion and the facts that answer it.
    legible: bool
    record_tokens: int
    criterion_tokens: int


def wording(text: str, exclusion: bool) -> Wording:
    criterion = parse(text, exclusion)
    terms = [token.value for token in criterion.tokens if token.kind in TERMS]
    kinds = {token.kind for token in criterion.tokens}
    words = [stem(word) for word in re.findall(r"[a-z]+|[<>≤≥%]", text.lower())]
    topics = {name: bool(each.search(text[:_CACHED_CHARACTERS])) for name, each in _TOPICS.items()}
    implied = closure(terms)
    numbers = [
        math.log1p(len(words)) / 2,
        math.log1p(len(terms)) / 2,
        *(kind in kinds for kind in _KINDS),
        *(kind in implied for kind in ("@drug", "@event", "@state")),
        any(token.value == "past" for token in criterion.tokens),
        *topics.values(),
    ]
    hashed = np.array(sorted({zlib.crc32(word.encode()) % BUCKETS for word in words}), np.int64)
    roots = sorted(_roots(terms))
    return Wording(
        criterion, roots, implied, systems(implied), topics, np.array(numbers, np.float32), hashed
    )


_cached = lru_cache(512)(wording)


class Patient:
    """All that depends on the record alone."""

    def __init__(
        self,
        facts: Sequence[Fact],
        encoded: Sequence[Encoded],
        as_of: date | None,
        encoder: Encoder,
    ) -> None:
        self._encoder, self._tokens = encoder, sum(each.tokens for each in encoded)
        self.record = Record(facts, as_of)
        self.person = person(self.record)
        self._windows = encoder.meanings(np.concatenate([each.vector for each in encoded]))
        self._starts = np.cumsum([0, *(len(each.vector) for each in encoded[:-1])])
        self._whole = unit(self._windows.mean(0))
        # The facts that affirm each root of the patient, and those that have it in any way.
        self._affirmed: dict[str, set[int]] = defaultdict(set)
        self._named: dict[str, set[int]] = defaultdict(set)
        for phrase in self.record.phrases:
            own = phrase.stance == "affirmed" and phrase.whose == "patient"
            for root in _roots(closure(phrase.terms)):
                self._named[root].add(phrase.fact)
                if own:
                    self._affirmed[root].add(phrase.fact)
        self._words, self._systems = Words(self.record), Systems(self.record)
        # How ill the patient is, as far as a count of conditions and drugs can say.
        patients = [phrase for phrase in self.record.phrases if phrase.whose == "patient"]
        told = [phrase for phrase in patients if phrase.stance != "denied"]
        names = {term for phrase in told for term in phrase.terms}
        self._burden = math.log1p(len(names & PARENTS.keys()))
        self._has, self._raised = closure([*names]), self.record.mentions.keys()
        self._telling = np.zeros(len(facts), np.float32)
        self._telling[[phrase.fact for phrase in told if phrase.terms]] = 1
        self._topics = {name for name, each in _TOPICS.items() if each.search(" ".join(self._has))}
        self._agrees = sorted(self._affirmed.get("conse", ()))
        self._clinical = np.ones(len(facts), np.float32)
        self._clinical[self._agrees] = 0
        # A column for each fact. Its rows are those that `_table` names.
        self._blank = np.zeros((12, len(facts)), np.float32)
        self._blank[7, [fact for _, fact in self.person.ages[:1]]] = 1
        self._blank[8], self._blank[10] = 1 - self._clinical, math.log(len(facts))

    def features(self, criterion: str, exclusion: bool, encoded: Encoded) -> Features:
        short = len(criterion) <= _CACHED_CHARACTERS
        worded = (_cached if short else wording)(criterion, exclusion)
        rules = Rules(self.record, self.person)
        finding = rules.judge(worded.criterion.condition)
        windows = encoded.vector
        meaning = self._encoder.meanings(windows.sum(0) / len(windows))
        near = np.maximum.reduceat(self._windows @ meaning, self._starts)
        clinical = (near * self._clinical).tolist()
        nearest = sorted(clinical)[-3:]
        agreed = (near * self._blank[8]).max() if self._agrees else 0
        table = self._table(worded, finding, near, exclusion)
        unasked, told = self._unasked(worded), near * self._telling
        bearing = self._words.bearing(dict(rules.leaves))
        overlap = self._systems.overlap(worded.systems)
        found = [
            len(index.keys() & worded.roots) / max(len(worded.roots), 1)
            for index in (self._affirmed, self._named)
        ]
        # The factors put the numbers on one scale, since one penalty holds them all.
        numbers = [
            *_ONE_HOT[finding.outcome],
            *_leaves(rules),
            8 * nearest[-1],
            4 * sum(nearest) / len(nearest),
            4 * clinical[0],
            4 * float(self._whole @ meaning),
            4 * agreed,
            *(2 * found[0], 2 * found[1], 2 * table[3].max() if found[0] else 0),
            found[0] == 1,
            found[0] == 0,
            *self._fit(worded),
            math.log(self._tokens / 200),
            self._burden - 2,
            (self._burden - 2) * worded.topics["any_illness"],
            (self._burden - 2) * ("@drug" in worded.kinds),
            unasked,
            8 * told.max(),
            8 * float(np.sort(told)[-5:].mean()),
            any(kind[0] != "@" and kind in PARENTS for kind in worded.kinds & self._has),
            *(worded.topics[name] and name in self._topics for name in _SHARED_TOPICS),
            bool(bearing.relevant),
            bool(bearing.touching),
            math.log1p(len(bearing.touching)),
            any(isinstance(leaf, Threshold) for leaf, _ in rules.leaves),
            math.log1p(len(rules.leaves)),
            bool(worded.systems),
            math.log1p(len(worded.systems)),
            *(math.log1p(len(facts)) for facts in overlap),
            bool(overlap.troubled),
            bool(worded.systems) and not (overlap.troubled or overlap.named),
            len(worded.systems & self._systems.troubled) / max(len(worded.systems), 1),
            math.log1p(len(self._systems.troubled)) - 2,
            8 * near[list(overlap.troubled)].max(initial=0),
        ]
        return Features(
            exclusion,
            finding,
            np.array(numbers, np.float32),
            worded,
            meaning,
            table.T,
            _looks_alike(rules, finding, *found),
            finding.outcome == Outcome.PRESUMED and not (found[1] or worded.kinds & PARENTS.keys()),
            bearing.relevant,
            bearing.touching | overlap.troubled,
            worded.criterion.legible
            and not _passes_by_group(rules, finding, exclusion)
            and self._accounted(rules, finding, bearing.relevant),
            self._tokens,
            encoded.tokens,
        )

    @cached_property
    def _accounts(self) -> Accounts:
        return Accounts(self.record, self.person)

    def _accounted(self, rules: Rules, finding: Finding, relevant: frozenset[int]) -> bool:
        leaves, cited = dict(rules.leaves), set(finding.facts)
        if not (self._accounts.one_patient and all(each.plain for each in leaves.values())):
            return False
        read = {leaf: found for leaf, found in leaves.items() if found.outcome in _READ}
        if finding.outcome in _READ:
            read = {leaf: found for leaf, found in read.items() if cited & {*found.facts}}
        elif (relevant | cited).difference(*(found.facts for found in read.values())):
            # Only silence is left to judge by, and the record is not silent.
            return False
        return all(self._accounts.cover(leaf, found) for leaf, found in read.items())

    def _unasked(self, worded: Wording) -> bool:
        """Whether it asks of allergies, habits or drugs, and the record never takes those up."""
        subjects = ["@allergy"] * any(token.kind == "allergy" for token in worded.criterion.tokens)
        subjects = subjects or [each for each in ("@drug", *_HABITS) if each in worded.kinds]
        return any(subject not in self._raised for subject in subjects)

    def _table(self, worded: Wording, finding: Finding, near: Floats, exclusion: bool) -> Floats:
        """For each fact: its nearness in meaning (rows 0 to 2) and in words (3 to 5); whether the
        rules cite it, it gives the age, and it tells of consent (6 to 9); and two constants."""
        table = self._blank.copy()
        for dateline in self.record.datelines:
            near[dateline] = -1
        top = near.max()
        table[0], table[1], table[2] = 4 * near, 4 * (near - top), near == top
        for root in filter(self._named.__contains__, worded.roots):
            table[3, list(self._affirmed.get(root, ()))] += 1 / len(worded.roots)
            table[4, list(self._named[root])] += 1 / len(worded.roots)
        table[5], table[11] = table[4] > 0, exclusion
        if finding.facts:
            table[6, list(finding.facts)] = 1
        if worded.topics["consent"] or worded.topics["adherence"]:
            table[9] = table[8]
        return table

    def _fit(self, worded: Wording) -> list[float]:
        """Whether the criterion's topic suits this patient."""
        years, agrees = self.person.years or 40, bool(self._agrees)
        fertile = "@fertile" in worded.kinds
        return [
            years < 13,
            self.person.sex == "male",
            fertile and (self.person.sex == "male" or years < 13),
            fertile and self.person.sex == "female" and years >= 50,
            fertile and self.person.sex == "female" and 13 <= years < 50,
            years < 13 and not worded.kinds.isdisjoint(_HABITS),
            fertile and self.person.years is None,
            self.person.years is None,
            agrees and worded.topics["consent"],
            agrees and worded.topics["adherence"],
        ]


def _leaves(rules: Rules) -> list[float]:
    """The share of single conditions with each outcome, and whether any term or bound has it."""
    outcomes = [finding.outcome for _, finding in rules.leaves]
    seen = {(type(leaf), finding.outcome) for leaf, finding in rules.leaves}
    shares = [outcomes.count(outcome) / (len(outcomes) or 1) for outcome in _COUNTED]
    return shares + [pair in seen for pair in _PAIRS]


def _passes_by_group(rules: Rules, finding: Finding, exclusion: bool) -> bool:
    """Whether age or sex alone passes a criterion that asks more. "Women with asthma" may not apply
    to a man at all, and a list that lets any adult in was probably misread."""
    if finding.outcome != (Outcome.NOT_MET if exclusion else Outcome.MET):
        return False
    others = [found for leaf, found in rules.leaves if isinstance(leaf, Term | Threshold)]
    read = any(found.outcome in (_READ if exclusion else SETTLED) for found in others)
    return not read and (bool(others) or rules.negated)


def _looks_alike(rules: Rules, finding: Finding, affirmed: float, named: float) -> bool:
    terms = [(leaf, found) for leaf, found in rules.leaves if isinstance(leaf, Term)]
    if finding.outcome == Outcome.UNSURE:
        plain = all(leaf.whose == "patient" for leaf, _ in terms) and not rules.negated
        return plain and bool(terms) and affirmed == 0 < named
    known = all(term in PARENTS for leaf, _ in terms for term in leaf.terms)
    of_another = any(found.facts and found.outcome == Outcome.UNMENTIONED for _, found in terms)
    return of_another or (bool(terms) and ((known and named > 0) or affirmed < named == 1))


def _roots(terms: Sequence[str] | frozenset[str]) -> set[str]:
    words = (word for term in terms if term[0] != "@" for word in term.split())
    return {word[:_ROOT] for word in words if word not in GRAMMAR["vague"]}
