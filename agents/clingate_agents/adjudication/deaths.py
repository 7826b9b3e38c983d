"""How far one word for death shows that the patient died. vital.py weighs them together.

With none of these marks, it is plain: "she died". The marks, from the strongest:

named     It is a heading or a field: "date of death". Only "is alive" outweighs it.
in_prose  The same words in a sentence: "before his death". A later sign of life leaves a doubt.
implied   Any later sign of life outweighs it: "no ROSC", "sudden death at 45".
unsure    It leaves a doubt, until a sign of life: "he died", just after a father is named.
stray     The same, until the record goes on about the patient: "the driver was killed".
"""

from clingate_agents.adjudication.events import DEATH_RECORD
from clingate_agents.adjudication.persons import Persons, words
from clingate_agents.adjudication.scan import Scan
from clingate_text.phrases import Match

_OF_SUBJECT = {"other": "relative", "unsure": "unsure", "unknown": "stray", "unnamed": "implied"}


def death_marks(
    scan: Scan, term: Match, marks: set[str], section: str, persons: Persons
) -> set[str]:
    """`marks` are the cues that reach the term."""
    first, last, name = term
    noun = name == DEATH_RECORD or not words("nouns").isdisjoint(scan.keys[first:last])
    # "He did not recover and died" denies no death. "The risk of stroke or death" reaches far.
    listed = first > 0 and scan.keys[first - 1] in ("or", "nor")
    doubts = {"negated", "hypothetical"} if not noun else set() if listed else {"negated"}
    marks = marks - (doubts - scan.context.marks(first, last, tight=True))
    marks -= {"past", "age", "resolved", *(["possible"] if name != "sudden_death" else [])}
    marks.update(filter(None, [section if noun or section != "hypothetical" else ""]))
    doubt = _of_noun(scan, term, marks, persons) if noun else _of_verb(scan, term, persons)
    if scan.keys[-1] == "?":
        doubt = doubt if doubt == "relative" else "unsure"
    return marks | {doubt} if doubt else marks


def _of_noun(scan: Scan, term: Match, marks: set[str], persons: Persons) -> str:
    if persons.is_another(term.first):
        return "relative"
    if "general" in marks:
        return "hypothetical"
    owner = scan.keys[term.last + 1 : term.last + 3] if scan.keys[term.last :][:1] == ["of"] else []
    beside = any(term.last <= each.first <= term.last + 2 for each in scan.terms)
    if owner and not beside and words("patient").isdisjoint(owner) and term.label == "death":
        return "relative" if "hypothetical" not in marks else ""  # "the death of a colleague"
    # "A sister died young. The cause of death is unknown."
    young = term.first > 0 and scan.keys[term.first - 1] in words("young")
    if young or persons.in_mourning(term.first):
        return "stray"
    told = any(c.first < term.last and term.first < c.last for c in scan.context.cues("told"))
    if scan.sentence.section in ("cause", "autopsy"):
        return "named"
    if told and persons.is_about_another(term.last):
        return "stray"  # "At autopsy, the fetus had one kidney."
    if told:
        formal = marks & {"certified", "cause"} or ":" in scan.keys[term.last : term.last + 2]
        return "named" if formal or term.first == 0 else "in_prose"
    dated = any(time.kind != "lasting" for time in scan.times)
    explained = any(cue.first == term.last for cue in scan.context.cues("because"))
    opens = not "".join(scan.keys[term.first - 1 : term.first]).isalnum()
    opens = opens or term.label in ("sudden_death", "found_dead")
    if scan.words(term.first, term.last).isupper() and term.label == "sudden_death":
        opens = term.first == 0  # SCD is also a stocking, and sickle cell disease
    return "implied" if dated or explained or beside or opens else "stray"


def _of_verb(scan: Scan, term: Match, persons: Persons) -> str:
    first, last, _ = term
    keys, following = scan.keys[first:last], "".join(scan.keys[last : last + 1])
    if not words("attempts").isdisjoint(keys):
        return "implied"
    # "Dead skin", "expired tablets".
    goes_on = following[:1].isalnum() and last not in scan.timed and not following.endswith("ly")
    describes = keys[-1] in words("adjectives") and goes_on and following not in words("after_verb")
    describes = describes and words("patient").isdisjoint(scan.keys[first - 1 : first])
    bare = scan.words(first, last).lower() == "die" and following != "?"
    if describes and len(keys) == 1:
        return "stray" if keys[0] == "deceased" or first == 0 else "hypothetical"
    if bare or keys[0] == "would":  # "they felt that he would not survive"
        return "stray"
    whose = persons.subject(first)
    if keys[0] == "we":  # "we lost the patient"
        return ""
    objects = scan.keys[first : last + 1 + (following == "the")]
    if whose in ("unsure", "unknown", "unnamed") and not words("objects").isdisjoint(objects):
        return ""  # "the stroke killed him"
    ages = (cue for cue in scan.context.cues("lifespan") if cue.last - 1 not in scan.timed)
    if whose == "patient" and persons.may_be_relative(first) and any(c.first >= last for c in ages):
        return "unsure"  # "His father is deceased. He died at 66."
    return _OF_SUBJECT.get(whose, "")
