"""Sets aside the lines in which a prompt names dangers and reports none.

They are a rubric's classes, a list of things to look for, and examples with their answers. The
network reads a sentence at a time, so it cannot tell "unconscious" there from a finding.
"""

import re
from collections.abc import Iterator

from clingate_server.vetoes.words import data

_DATA = data("prompts")
_IS = {name: re.compile(pattern.replace("\n", "")) for name, pattern in _DATA.items()}
_CLASS, _FILLER = _IS["class"].pattern, _IS["filler"].pattern
_LABEL = re.compile(
    rf"(?:(?:{_FILLER})[ _]){{0,2}}({_CLASS})(?:[ _/-]{{1,3}}(?:{_CLASS}|{_FILLER})){{0,4}}"
    r" ?(?:$|[:=|(→–—]|- |->|(?:only |is )?(?:for|means|if|when)\b)"
)
_BULLET = re.compile(r"\s*(?:[^\w\s\"'<#*]|\*(?!\*)|\d{1,2}[.)]\s)|\s{2}")
_LEAD = re.compile(r"^\W*(?:\d{1,2}[.)]\s\W*)?")
_MARKUP = str.maketrans("’", "'", '*`"“”')
_HEADING = re.compile(r"\s*(?:#|<\w[^<>]*>\s*$|\*\*[^*]*\*\*\s*$)|.*:[\s*]*$")
_ANSWERED = re.compile(r"(?:->|=>|→)\s*\W?\w[^\"“”]{0,60}\W{0,3}$")
# A longer line is prose, and may go on to anything.
_LONGEST = 400


def without_definitions(text: str) -> str:
    lines = text.splitlines()
    defining = _defining([line for line in lines if line.strip()])
    return "\n".join(line for line in lines if not (line.strip() and next(defining)))


def _defining(lines: list[str]) -> Iterator[bool]:
    plain = [_LEAD.sub("", line.translate(_MARKUP)).lower().rstrip(" >") for line in lines]
    labels = [_LABEL.match(said) for said in plain]
    # One class alone may be this patient's.
    rubric = len({label[1] for label in labels if label}) > 1
    instructing = listing = examples = under_class = False
    for line, said, label, after in zip(lines, plain, labels, [*lines[1:], ""], strict=True):
        first, under_class = under_class, False
        if len(line) > _LONGEST:
            instructing = listing = examples = False
            yield False
            continue
        if examples and _example(line, said, after):
            yield True
            continue
        condition, at_hand = _IS["condition"].search(said), _IS["at_hand"].search(said)
        if at_hand or (_IS["reports"].search(said) and not condition):
            instructing = listing = examples = False
        elif _IS["instructs"].search(said):
            instructing = True
        classed = label or (first and not _HEADING.match(line))
        defines = instructing and rubric and bool(classed) and not _IS["states"].search(said)
        if _HEADING.match(line):
            named = condition or _IS["watched"].search(said) or _IS["instructs"].search(said)
            listing, under_class = defines or (instructing and bool(named)), defines
            examples = instructing and bool(_IS["examples"].search(said))
            # Left behind, a list's heading would seem to stand over what follows the list.
            yield defines or (listing and bool(_BULLET.match(after)))
        else:
            listing = listing and bool(_BULLET.match(line))
            yield defines or listing


def _example(line: str, said: str, after: str) -> bool:
    """An example has its answer. A message that has none is waiting for one."""
    if _ANSWERED.search(line):
        return True
    reply = after.translate(_MARKUP).lower().lstrip()
    output = _IS["example_output"].match(reply)
    answered = bool(output and reply[output.end() :].strip())
    return answered and bool(_IS["example_input"].match(said))
