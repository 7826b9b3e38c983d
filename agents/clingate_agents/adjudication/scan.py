"""One sentence as the reader finds it: its words, times, terms and cues."""

from collections.abc import Iterator
from functools import cache

from clingate_agents.adjudication.lists import data
from clingate_agents.adjudication.sentences import Sentence
from clingate_agents.adjudication.vocabulary import Vocabulary
from clingate_text.context import Context, Cues
from clingate_text.forms import tokenize_form
from clingate_text.phrases import Match, Phrases
from clingate_text.times import find_times


@cache
def cues() -> Cues:
    return Cues({name: roles for name, roles in data("cues").items() if name != "sections"})


class Scan:
    """A sentence, read in the light of its record.

    Args:
        redefined: Gathers the abbreviations that the record has given a meaning of its own.
        aliases: Words for a relative that, in this record, name the patient.
    """

    def __init__(
        self, sentence: Sentence, vocabulary: Vocabulary, redefined: set[str], aliases: Phrases
    ) -> None:
        self.sentence = sentence
        self.tokens = tokens = tokenize_form(sentence.text)
        self.keys = [token.key for token in tokens]
        self.times = find_times(sentence.text)
        self.timed = {
            at
            for t in self.times
            for at, each in enumerate(tokens)
            if t.start <= each.start < t.end
        }
        terms = [t for t in vocabulary.find(tokens) if not self.timed >= {*range(t.first, t.last)}]
        redefined.update(self._redefined(terms))
        self.terms = [t for t in terms if self.words(t.first, t.last) not in redefined]
        self.aliases = list(aliases.find(tokens))
        named = (range(each.first, each.last) for each in (*self.terms, *self.aliases))
        self.context = Context(cues(), tokens, self.timed.union(*named))

    def span(self, first: int, last: int) -> tuple[int, int]:
        return self.tokens[first].start, self.tokens[last - 1].end

    def words(self, first: int, last: int) -> str:
        return self.sentence.text[slice(*self.span(first, last))]

    def _redefined(self, terms: list[Match]) -> Iterator[str]:
        """As in "pericardial effusion (PE)": the initials of words that are not that term."""
        for first, last, label in terms:
            start, capitals = self.tokens[first].start, self.tokens[first].capitals
            if capitals and last == first + 1 and self.sentence.text.endswith("(", 0, start):
                initials = "".join(
                    key[0] for key in self.keys[max(first - len(capitals), 0) : first]
                )
                same = any(each.last == first and each.label == label for each in terms)
                if initials == capitals.lower() and not same:
                    yield capitals
