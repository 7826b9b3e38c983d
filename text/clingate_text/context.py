"""Reads what a sentence says of a mention: that it is denied, doubted, old or someone else's.

This is the ConText algorithm: a cue marks the mentions in its scope.
The cues are in data/cues.toml.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from clingate_text.phrases import Match, Phrases, Token, longest
from clingate_text.rules import data, entries

_NEAR, _FAR, _BACK = 3, 40, 7
_LISTING = frozenset(["or", "nor", "and"])


class Cues:
    """The shipped cues, and any that a caller adds in the same form."""

    def __init__(self, added: Mapping[str, Mapping[str, str]] | None = None) -> None:
        self.phrases = Phrases()
        # The names of the cues that have each trait.
        self.traits: dict[str, set[str]] = defaultdict(set)
        for name, roles in (*data("cues").items(), *(added or {}).items()):
            for role, listed in roles.items():
                if role == "traits":
                    for trait in entries(listed):
                        self.traits[trait].add(name)
                else:
                    self.phrases.add(listed, f"{name}.{role}")


class Context:
    """The cues in one sentence. `shielded` tokens belong to a term or a time, and are no cues."""

    def __init__(self, cues: Cues, tokens: Sequence[Token], shielded: Iterable[int] = ()) -> None:
        self._keys = [token.key for token in tokens]
        self._traits = cues.traits
        self._shielded = frozenset(shielded)
        found = defaultdict(list)
        for first, last, label in cues.phrases.find(tokens):
            name, _, role = label.partition(".")
            found[name, role == "stop"].append(Match(first, last, role))
        # A cue's own stops count inside a term too, as in "died of it 10 days after an MI".
        general = self._traits["outside_stops"]
        self._stops = {
            name: {m.first for m in matches if name not in general or m.first not in self._shielded}
            for (name, stop), matches in found.items()
            if stop
        }
        self._found = found
        self._cues = {
            name: self._kept(name, matches) for (name, stop), matches in found.items() if not stop
        }

    def stops(self, name: str) -> set[int]:
        return self._stops.get(name, set())

    def cues(self, name: str) -> list[Match]:
        return self._cues.get(name, [])

    def void(self, name: str, at: int) -> bool:
        """Whether the token only looks like a cue, as "no" does in "no change"."""
        matches = self._found.get((name, False), ())
        return any(each.label == "unless" and each.first <= at < each.last for each in matches)

    def starts_list(self, cue: Match) -> bool:
        """Whether the cue is one like "denies", which usually has a list after it."""
        return any(cue.first <= each.first < cue.last for each in self.cues("listing"))

    def marks(self, first: int, last: int, *, tight: bool = False) -> set[str]:
        """The cues whose scope holds these tokens. If `tight`, only doubts right beside them."""
        return {
            name
            for name, cues in self._cues.items()
            for cue in cues
            if self.reaches(name, cue, first, last, tight=tight and name in self._traits["lists"])
        }

    def reaches(self, name: str, cue: Match, first: int, last: int, *, tight: bool = False) -> bool:
        if cue.label == "within" or (name in self._traits["inside"] and first <= cue.first < last):
            return True
        if cue.label == "after":
            tight = tight or (name == "relative" and self._keys[cue.first] == "of")
            return last <= cue.first <= last + (1 if tight else _BACK) and self._back(
                name, cue, last
            )
        reach = 2 if tight else _NEAR if cue.label == "near" else _FAR
        if not (cue.first < first and cue.last <= first + 1 and first - cue.last <= reach):
            return False
        if name == "relative" and first in self.stops(name):  # "his wife last saw him"
            return False
        between = self._keys[cue.last : first]
        if name == "relative" and "," in between and "whose" in self._keys[: cue.first][-2:]:
            return False  # "the patient, whose father had a stroke, died"
        if self.stopped(name, cue.last, first) or between[:1] in ([","], ["and"], ["by"]):
            # "His father, a smoker, died" goes on, and "was ruled out, and" does not.
            return name == "relative" and not self.stopped(name, cue.last, first)
        if cue.label == "near" or tight:
            return not {",", ":", *_LISTING}.intersection(between)
        return name not in self._traits["lists"] or self._in_list(cue, between, last)

    def _back(self, name: str, cue: Match, last: int) -> bool:
        between = self._keys[last : cue.first]
        if name in self._traits["contrasts"] and between[:2] == [",", "not"] and between[-1] == ",":
            return True  # "this, not that, was the cause"
        if self.stopped(name, last, cue.first):
            return False
        if cue.last - cue.first == 1 and name not in self._traits["loose"]:
            return not between or between == [":"] or between[-1] in ("is", "was", "were")
        plural = {"were", "are", "both"}.intersection(self._keys[last : cue.last])
        return bool(plural) or not {",", *_LISTING}.intersection(between)

    def _in_list(self, cue: Match, between: list[str], last: int) -> bool:
        """Past a comma, a denial goes on only through a list."""
        if "," not in between:
            return True
        rest = self._keys[last : last + _FAR]
        end = next((at for at, key in enumerate(rest) if key in ".;"), len(rest))
        parts = " ".join([*between, "it", *rest[:end]]).split(",")
        if {"or", "nor"}.intersection([*between, *rest[:end]]):
            return True
        listed = len(parts) > 2 or "and" in parts[-1].split()[:4]
        listed = listed or (self.starts_list(cue) and len(parts[-1].split()) <= 2)
        return listed and all(len(part.split()) <= 5 for part in parts[: between.count(",") + 1])

    def stopped(self, name: str, start: int, end: int) -> bool:
        general, own = self.stops("scope"), self.stops(name)
        # "His father, who died at 50" is still about the father.
        passed = ("who", "whose", "and", ",") if name == "relative" else ()
        # "If you get a rash, a fever or a cough". A caller's cues may ask for the same.
        if name == "hypothetical" or name in self._traits["enumerates"]:
            general = {at for at in general if self._keys[at + 1 : at + 2] not in (["a"], ["an"])}
        return any(
            key == ";" or at in own or (at in general and key not in passed)
            for at, key in enumerate(self._keys[start:end], start)
        )

    def _kept(self, name: str, matches: list[Match]) -> list[Match]:
        void = [match for match in matches if match.label == "unless"]
        kept = [
            cue
            for cue in matches
            # "Stroke: no" is an answer on a form, and "Lungs: no edema" is not.
            if not (self._keys[cue.first] == ":" and "".join(self._keys[cue.last :][:1]).isalpha())
            and not any(each.first < cue.last and cue.first < each.last for each in void)
            and not (
                name in self._traits["outside"]
                and self._shielded.issuperset(range(cue.first, cue.last))
            )
        ]
        # "Was negative" looks back, and "was negative for" forward too. So does "of her son, who".
        best = longest(kept)
        inside = {at for cue in best for at in range(cue.first, cue.last) if name != "relative"}
        forward = (c for c in kept if c.label == "before" and c.last - 1 not in inside)
        return list(dict.fromkeys([*best, *forward]))
