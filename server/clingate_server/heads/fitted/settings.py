"""What a fitted bundle's manifest holds beside its tensors. Its hash covers all of it."""

from pydantic import PositiveInt

from clingate_server.question import Probability, Stored

# Users' bundles are bound to the features. To change one, raise this and keep the old way.
VERSION = 1


class Words(Stored):
    opens_denial: tuple[str, ...]
    closes_denial: tuple[str, ...]
    # The vocabulary is in order of frequency from this word on.
    commonest: str


class Allowed(Stored):
    """How far the vetoes give way to states like the user's own."""

    # The options that may be given for text that the shipped check finds off topic.
    off_topic: tuple[str, ...]
    # The share of a state's tokens that may be in facts that the gate cannot read.
    illegible: Probability
    # A state of fewer turns may be unfinished, and no such state was tested.
    min_turns: PositiveInt


class Settings(Stored):
    features: int
    # The names that `Ask.numbers` must have: no more, and no fewer.
    numbers: tuple[str, ...]
    words: Words
    allowed: Allowed
    # From a fixed text, never the user's, to what the certified code made of it.
    references: dict[str, list[float]]
