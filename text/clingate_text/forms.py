"""Reads a form's rows and tick boxes as the words that they stand for."""

import re
from collections.abc import Iterator

from clingate_text.phrases import Token, tokenize

# What parts a field from its answer, as a colon does: "| Stroke | No |", "Stroke - no".
_FIELD = re.compile(r"[|\t]|(?:[-–=]|(?<=\.)\.|(?<= ) )(?= ?no\W*$)", re.IGNORECASE)
_BOX = re.compile(
    r"(?:(?P<empty>[☐□]|\[ ?\])|[☑☒]|\[[x✓✔]\])(?:[ \t]*(?P<answer>yes|no)\b(?! [a-z]{4}))?",
    re.IGNORECASE,
)


def tokenize_form(sentence: str) -> list[Token]:
    """As `tokenize`, but "| Stroke | No |" reads "Stroke: no", and "[ ] Stroke" "no stroke"."""
    boxes = list(_BOX.finditer(sentence))
    text = _BOX.sub(lambda box: " " * len(box[0]), sentence)
    tokens = tokenize(_FIELD.sub(":", text))
    if not boxes:
        return tokens
    # In "Stroke [ ] Sepsis [x]", each box follows its item.
    trailing = not any(token.key.isalnum() and token.start > boxes[-1].start() for token in tokens)
    said = [Token(*box.span(), key, "") for box in boxes for key in _words(box, trailing=trailing)]
    return sorted([*tokens, *said], key=lambda token: token.start)


def _words(box: re.Match[str], *, trailing: bool) -> Iterator[str]:
    if box["answer"]:
        yield from [] if box["empty"] else [":", box["answer"].lower(), ";"]
    elif trailing:
        yield from [":", "no", ";"] if box["empty"] else [";"]
    else:
        yield from [";", "no"] if box["empty"] else [";"]
