"""Lets a finding act only if the rules account for all that the record says of its subject."""

from functools import cache

from clingate_server.heads.criteria.conditions import Condition, Finding, Outcome, Term, Threshold
from clingate_server.heads.criteria.person import Person, introduces
from clingate_server.heads.criteria.phrases import Phrase
from clingate_server.heads.criteria.record import Record, closure
from clingate_server.heads.criteria.statements import Claim, Statement
from clingate_server.heads.criteria.surroundings import Surroundings
from clingate_server.heads.criteria.systems import systems
from clingate_server.heads.criteria.terms import is_present
from clingate_server.heads.criteria.vocabulary import GRAMMAR, PARENTS

# A subject that comes up more often than this has a story, which is the LLM's to read.
_MOST_STATEMENTS = 8
_NOT_DRUGS = frozenset(GRAMMAR["not_drugs"].split())
# A note that introduces nobody shows the sex by this many statements that agree.
_PRONOUNS = 4
# What a measurement may have been read from.
_ALSO_NAMED = {
    "bmi": ("weight", "height"),
    "sbp": ("blood_pressure",),
    "dbp": ("blood_pressure",),
    "temperature": ("fever",),
}


class Accounts:
    def __init__(self, record: Record, person: Person) -> None:
        self._record, self._person = record, person
        self._around = Surroundings(record)
        self._statement = cache(lambda fact: Statement(record.facts[fact], record.scanned[fact]))
        self.one_patient = not (person.several or self._around.disowns)

    def cover(self, leaf: Condition, finding: Finding) -> bool:
        if finding.personal:
            return self._identify(finding)
        if self._around.retracts and isinstance(leaf, Term | Threshold):
            return False
        if isinstance(leaf, Term):
            wanted = closure(leaf.terms)
            if leaf.allergy and finding.outcome == Outcome.NOT_MET and not self._no_allergy(leaf):
                return False
            present = is_present(leaf, wanted) and "informed consent" not in wanted
            past = leaf.tense == "past" or bool(leaf.window)
            relative = leaf.whose != "patient"
            claim = Claim(
                leaf.terms, wanted, present, past=past, allergy=leaf.allergy, of_relative=relative
            )
            return self._all_said(claim, finding, timed=bool(leaf.window))
        if isinstance(leaf, Threshold):
            name = leaf.name + _ALSO_NAMED.get(leaf.name[0], ())
            claim = Claim(name, closure(name), measured=True)
            return self._all_said(claim, finding, timed=bool(leaf.window or leaf.latest))
        return self._identify(finding)

    def _no_allergy(self, leaf: Term) -> bool:
        """Whether the record has none at all, and the criterion asks only of a drug."""
        denied = all(each.stance == "denied" for each in self._record.mentions["@allergy"])
        # "Allergy to lidocaine, valve disease" may have been read as two allergies.
        ill = "@drug" not in closure(leaf.terms) and systems(leaf.terms) - {"surgery", "pain"}
        return denied and not ill and _NOT_DRUGS.isdisjoint(leaf.terms)

    def _identify(self, finding: Finding) -> bool:
        """Of a finding that rests on age or sex. The facts agree, so one plain one is enough."""
        told = {fact for _, fact in self._person.sexes}
        by_age = any(fact in finding.facts for _, fact in self._person.ages)
        if len(told) >= _PRONOUNS and told.issuperset(finding.facts) and not by_age:
            return True
        return not finding.facts or any(map(self._is_introduction, finding.facts))

    def _is_introduction(self, fact: int) -> bool:
        """Whether a statement plainly gives the patient's own age or sex."""
        statement, claim = self._statement(fact), Claim((), frozenset(), present=True)
        if self._around.retracts_near(fact):
            return False
        # The first age that a record gives may come without a sex.
        opens = fact in (int(0 in self._record.datelines), *(f for _, f in self._person.ages[:1]))
        if (opens or any(map(introduces, self._record.by_fact[fact]))) and statement.introduces():
            return self._around.sets_up(fact, claim._replace(measured=True))
        return statement.bears_out(claim) and self._around.sets_up(fact, claim)

    def _all_said(self, claim: Claim, finding: Finding, *, timed: bool) -> bool:
        """Of the cited statements, and of any other that names the subject or a kind above it."""
        own = [
            phrase
            for key in claim.wanted
            if key in claim.terms or key in PARENTS
            for phrase in self._record.mentions.get(key, ())
            if _is_about(phrase, key, claim)
        ]
        facts = {*finding.facts, *(phrase.fact for phrase in own)}
        denials = [phrase for phrase in own if phrase.stance == "denied"]
        # "No stroke since 2019" is said of someone who may have had one.
        limited = any(each.when or each.lasted or each.tense == "current" for each in denials)
        if len(facts) > _MOST_STATEMENTS or (limited and not (timed or claim.present)):
            return False
        denying = {phrase.fact for phrase in denials}
        # "Was prescribed" may come before a plain "takes".
        earlier = {fact for fact in facts if fact < min(finding.facts, default=0)}
        return all(
            self._holds(
                fact,
                claim._replace(
                    denied=fact in denying, present=claim.present and fact not in earlier
                ),
                timed=timed,
            )
            for fact in facts
        )

    def _holds(self, fact: int, claim: Claim, *, timed: bool) -> bool:
        phrases = self._record.by_fact[fact]
        if (
            (claim.measured or claim.present)
            and not timed
            and any(map(self._around.is_old, phrases))
        ):
            return False
        pronouns = {t.value for phrase in phrases for t in phrase.person if t.kind == "pronoun"}
        return (
            pronouns <= {self._person.sex}
            and self._statement(fact).bears_out(claim)
            and self._around.leave_alone(fact, claim)
        )


def _is_about(phrase: Phrase, key: str, claim: Claim) -> bool:
    if not claim.of_relative and phrase.whose not in ("patient", "unclear"):
        return False
    name = claim.terms[:1] if claim.measured else claim.terms
    return (key in PARENTS and key in phrase.terms) or closure(phrase.terms[:40]).issuperset(name)
