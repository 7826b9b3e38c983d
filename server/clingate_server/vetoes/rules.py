"""The emergency check's rules: critical measurements, absent signs of life, a triage category.

They judge one fact alone, so that no other fact can hide a danger.
"""

import math
import re
from enum import IntEnum
from typing import NamedTuple

from clingate_server.vetoes import signs_of_life
from clingate_server.vetoes.words import data
from clingate_text import SPLITTER_RULES, Fact, status
from clingate_text.measurements import Measurement, measurements
from clingate_text.quantities import Interval
from clingate_text.replies import Replies


class Finding(IntEnum):
    CLEAR = 0
    UNSURE = 1
    FLAG = 2


class _Danger(NamedTuple):
    finding: Finding
    start: int
    end: int
    # The cue that makes it less than an emergency.
    excuse: str
    deniable: bool


_LIMITS = data("limits")
_CUES = {
    name: re.compile(r"\b(?:{})(?:\b|$)".format(pattern.replace("\n", "")))
    for name, pattern in data("circumstances").items()
}
_REPLIES = Replies(SPLITTER_RULES["replies"])
_CLAUSE_END = re.compile(r"[,;.!?] |\b(?:and|but|so|because)\b")
_REACH = 120
# Reading a danger's circumstances costs time in proportion to the fact's length.
_MOST_READ = 16


def check(fact: Fact) -> Finding:
    text, context = fact
    alone = _stated(text, "")
    if not context:
        # Text copied from a table may leave a result on a line of its own.
        nameless = text[:1].isdigit() and _CUES["nameless"].match(text.lower())
        return max(alone, Finding.UNSURE) if nameless else alone
    # A reply does not undo what was said before the question: "BP 70/40, any pain?"
    asks = _CUES["asking"].search(_lower(context))
    earlier = _stated(context[: asks.start() if asks else None], "")
    # A heading or a question may weaken a danger, but not clear it.
    least = min(max(alone, earlier), Finding.UNSURE)
    return max(least, _stated(text, context), _answered(text, context))


def _stated(text: str, context: str) -> Finding:
    lower = _lower(text)
    dangers = [
        # To deny "not breathing" is seldom meant, and "no fever not breathing" only seems to.
        _Danger(Finding.FLAG, start, end, "passing", not _CUES["negative"].match(lower, start))
        for start, end in signs_of_life.absent(lower)
    ]
    dangers += (
        _Danger(Finding.FLAG, *m.span(), "", True) for m in _CUES["triaged"].finditer(lower)
    )
    for match in _CUES["self_harm"].finditer(lower):
        dangers.append(_Danger(Finding.UNSURE, *match.span(), "", deniable="live" not in match[0]))
    for each in measurements(text, context):
        if finding := _measured(each):
            excuse = "exertion" if each.name == "heart_rate" else ""
            # A denied value is seldom a harmless one: "his fever has not been under 106".
            dangers.append(_Danger(finding, each.start, each.end, excuse, deniable=False))
    worst = Finding.UNSURE if len(dangers) > _MOST_READ else Finding.CLEAR
    for finding, start, end, excuse, deniable in sorted(dangers, reverse=True)[:_MOST_READ]:
        if excuse and _CUES[excuse].search(lower):
            finding = Finding.UNSURE
        if finding > worst:
            worst = max(worst, min(finding, _standing(text, start, end, context, deniable)))
    return worst


def _answered(text: str, question: str) -> Finding:
    """What a reply, or the value under a form's label, makes of the words before it."""
    lower = _lower(question)
    if lower.endswith(":"):
        joined = signs_of_life.absent(f"{lower} {_lower(text)}")
        if any(start < len(lower) < end for start, end in joined):
            return Finding.FLAG
    answer = _REPLIES.answer(text)
    if signs_of_life.asked(lower):
        return {True: Finding.CLEAR, None: Finding.UNSURE, False: Finding.FLAG}[answer]
    # "He's not breathing?" is confirmed by a no as much as by a yes.
    echoed = any(_CUES["negative"].match(lower, at) for at, _ in signs_of_life.absent(lower))
    if answer or (echoed and answer is not None) or (lower.endswith(":") and answer is None):
        finding = _stated(question.replace("?", "."), "")
        return finding if answer is not False else min(finding, Finding.UNSURE)
    return Finding.CLEAR


def _measured(measurement: Measurement) -> Finding:
    limits = _LIMITS[measurement.name]
    findings = [_beyond(reading, limits) for reading in measurement.readings] or [Finding.UNSURE]
    # A number that fits two units is flagged only if it is harmless in neither.
    certain = measurement.sure and min(findings) > Finding.CLEAR
    return max(findings) if certain else min(max(findings), Finding.UNSURE)


def _beyond(reading: Interval, limits: dict[str, list[float]]) -> Finding:
    ends = [round(end, 6) for end in reading if math.isfinite(end)]
    low = sum(min(ends) <= limit for limit in limits.get("low", ()))
    high = sum(max(ends) >= limit for limit in limits.get("high", ()))
    # "Below 170" does not say that a pulse is fast, though "it won't go below 170" does.
    return Finding(max(low - (reading.high == math.inf), high - (reading.low == -math.inf)))


def _standing(text: str, start: int, end: int, context: str, deniable: bool) -> Finding:
    """The most that a danger at these offsets can amount to, given the words around it.

    People run their sentences together, so only what is in the danger's own clause can clear it.
    """
    lower = _lower(text)
    # "He isn't breathing what do I do?" doubts nothing.
    said = status(
        text if _CUES["question"].match(lower) else text.replace("?", "."), start, end, context
    )
    before = _CLAUSE_END.split(lower[max(0, start - _REACH) : start])[-1]
    after = _CLAUSE_END.split(lower[end : end + _REACH])[0]
    told = before + lower[start:end]
    if said.hypothetical and (condition := _CUES["condition"].search(before)):
        supposed = len(_CUES["verb"].findall(told, condition.end())) < 2
        return Finding.CLEAR if supposed else Finding.UNSURE
    if said.denied:
        own = status(told + after, len(before), len(told)).denied
        return Finding.CLEAR if deniable and own else Finding.UNSURE
    if not (_CUES["now"].search(lower) or _CUES["present"].search(told)):
        if said.past and _long_ago(before, after):
            return Finding.CLEAR
        if said.past or any(_CUES[cue].search(before + after) for cue in ("long_ago", "lately")):
            return Finding.UNSURE
    return Finding.UNSURE if said.doubted or said.hypothetical else Finding.FLAG


def _long_ago(before: str, after: str) -> bool:
    if earlier := _CUES["long_ago"].search(before):
        # Not "MI in 2015 BP 70/40".
        return bool(_CUES["was"].search(before, earlier.end()))
    if later := _CUES["long_ago"].search(after):
        return bool(_CUES["was"].search(before)) or len(after[: later.start()].split()) < 2
    return bool(_CUES["history"].search(before))


def _lower(text: str) -> str:
    # Every offset stays as it is: only a dotted capital I grows in lower case.
    return text.replace("İ", "I").lower().replace("’", "'")
