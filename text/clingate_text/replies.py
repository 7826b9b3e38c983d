"""Tells whether a sentence answers a question with yes or no."""

import re
from collections.abc import Mapping

from clingate_text.rules import any_of


class Replies:
    def __init__(self, rules: Mapping[str, str]) -> None:
        lead = rf"\W*+(?:{any_of(rules['speakers'])}:\W*+)?"
        filler = rf"(?:{any_of(rules['fillers'])}\W*+)"
        complete = r"(?=\s*+(?:$|[,.!;:…\"”)(–—]|-+\s))"
        no = rf"{any_of(rules['plain_no'])}|{any_of(rules['no'])}{complete}"
        no += rf"|{any_of(rules['bare_no'])}\s+{any_of(rules['followers'])}"
        yes = rf"{any_of(rules['plain_yes'])}|{any_of(rules['yes'])}{complete}"
        # People say "yeah, no" for no.
        self._reply = re.compile(
            rf"{lead}{filler}{{0,4}}?(?:(?:yeah\W+)?(?P<no>{no})|{yes})", re.IGNORECASE
        )
        self._filler = re.compile(rf"{lead}{filler}{{1,4}}", re.IGNORECASE)

    def answer(self, sentence: str) -> bool | None:
        """True for yes, False for no, and None if it is neither."""
        reply = self._reply.match(sentence)
        return reply["no"] is None if reply else None

    def is_filler(self, sentence: str) -> bool:
        return bool(self._filler.fullmatch(sentence))


def is_question(sentence: str) -> bool:
    return sentence.rstrip("\"'”’)*!. ").endswith("?")
