"""A call site: what it costs, and whether its answers come from a short list."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, TypeAdapter

from clingate import Decision, Reason
from clingate._recording.labels import as_text, decoded, folded
from clingate._wrap.apis.form import Form
from clingate._wrap.call import CHOICE, PROBABILITY, Filling, UnsupportedError
from clingate_server.question import MAX_OPTIONS, NO_YES
from clingate_tools.proxy.call import Read
from clingate_tools.proxy.site_log import SHARED_BY

FEWEST_CASES = 20

_LONGEST_OPTION = 80
# The share of answers seen only once estimates how often the next one will be new.
_MOST_NEW = 0.25
_REASONING = re.compile(r"reason|rationale|explanation|justification|thought|^why$", re.I)
_CONFIDENCE = re.compile(r"confiden|probabilit", re.I)
_NO_REASONING = "Chosen by clingate."


_Id = Annotated[str, Field(pattern=r"^[0-9a-f]+$")]


# Calls are told apart by identity, so that sets of them are quick.
@dataclass(slots=True, eq=False, kw_only=True)
class Record:
    """A line of the log. A day's text need not fit in memory, so its state is left out."""

    site: _Id
    wider: tuple[_Id, ...] = ()
    narrower: tuple[_Id, ...] = ()
    # The site and the case, if all turns but the last turn out to be worked examples.
    examples: tuple[_Id, str] | None = None
    api: str
    case: str
    llm: str = ""
    schema: dict[str, Any] | None = None
    tokens: dict[str, int] | None = None
    # Whether the gate could read the call, and reply in its form.
    state: Annotated[bool, BeforeValidator(bool)]
    label: str | None = None

    @staticmethod
    def of(line: bytes) -> "Record":
        return _RECORD.validate_json(line)


_RECORD = TypeAdapter(Record)


class OpenError(ValueError):
    """Why a gate cannot take over a site."""


@dataclass(frozen=True)
class Answers:
    """How a site replies: with an option alone, or with one in a `field` of a JSON object."""

    values: dict[str, Any]  # each option, and the LLM's usual way to write it
    field: str | None = None
    fields: dict[str, Any] | None = None

    def option_in(self, reply: str | None) -> str | None:
        return self.option(_object(reply).get(self.field) if self.field else reply)

    def option(self, answer: Any) -> str | None:
        key = _key(answer)
        return next((option for option in self.values if folded(option) == key), None)


class Site:
    def __init__(
        self, id: str, records: Sequence[Record], texts: Mapping[str, str], *, apart: bool = True
    ) -> None:
        """Unless it is `apart`, a route to it would also take the calls of other sites."""
        self.id, self.records, self._apart = id, records, apart
        self.calls, self.api, self.llm = len(records), records[0].api, records[0].llm
        self.usable = [record for record in records if record.state]
        self.prompt = "" if id in records[0].wider else texts.get(records[0].site, "")
        # The sentence that its calls share, if the system prompt does not identify them.
        self.sentence = "" if id == records[0].site else texts.get(id, "")
        # What its id fixes is the same for every patient, so the gate need not read it.
        self.read: Read = "all" if id in records[0].wider else "chat"
        if records[0].examples == (id, records[0].case):
            self.read = "last"

    @property
    def cases(self) -> int:
        return len({record.case for record in self.usable})

    @property
    def total_tokens(self) -> int | None:
        """Calls that reported no usage are taken to be like those that did."""
        known = [sum(record.tokens.values()) for record in self.records if record.tokens]
        return round(sum(known) / len(known) * self.calls) if known else None

    def answers(self, chosen: str | None = None) -> Answers:
        """Raises OpenError. `chosen` names the field to learn, and lets the others be fixed."""
        if not self.usable:
            raise OpenError("the gate cannot read its requests, or cannot reply in their form")
        if not self._apart:
            raise OpenError("nothing in its requests tells them from another site's")
        if self.cases < FEWEST_CASES:
            raise OpenError(f"too few cases to tell: {self.cases} of {FEWEST_CASES}")
        objects = [_object(record.label) for record in self.usable]
        if 2 * sum(map(bool, objects)) > len(objects):
            answers = self._structured(objects, chosen)
        elif values := self._options([record.label for record in self.usable]):
            answers = Answers(values)
        else:
            raise OpenError("its replies are free text, tool calls, or always the same")
        try:
            form, filling = Form(self.usable[-1].schema), Filling(answers.fields or {}, 1.0)
            form.fill(
                next(iter(answers.values.values())), Decision(reason=Reason.CERTIFIED), filling
            )
        except UnsupportedError:
            raise OpenError("its schema has a constraint that the gate cannot meet") from None
        return answers

    def _structured(self, objects: Sequence[dict[str, Any]], chosen: str | None) -> Answers:
        seen = Counter(name for each in objects for name in each)
        columns = {name: [each.get(name) for each in objects] for name in seen}
        fields = {name: _stand_in(name, column) for name, column in columns.items()}
        unfilled = [name for name, value in fields.items() if value is None]
        candidates = [chosen] if chosen else unfilled
        name = next((each for each in candidates if self._options(columns.get(each, ()))), None)
        if name is None:
            which = f"{chosen} is not a field" if chosen else "its JSON has no field"
            raise OpenError(f"{which} whose answers come from a short list")
        # A summary or a second answer may be what the application acts on.
        if (others := [each for each in unfilled if each != name]) and not chosen:
            raise OpenError(
                f"beside {name}, its JSON has fields that the gate cannot write: "
                f"{', '.join(others)}. If fixed values will do, use --field {name}"
            )
        fields |= {each: self._usual(columns[each]) for each in others} | {name: CHOICE}
        return Answers(self._options(columns[name]), name, fields)

    def _usual(self, column: Sequence[Any]) -> Any:
        """The commonest value, or an empty one: what few cases share could be about a patient."""
        pairs = {(r.case, v) for r, v in zip(self.usable, column, strict=True) if as_text(v)}
        for value, cases in Counter(value for _, value in pairs).most_common(1):
            if cases >= SHARED_BY:
                return value
        return next((type(value)() for value in column if value is not None), "")

    def _options(self, answers: Sequence[Any]) -> dict[str, Any]:
        """Each answer that several cases were given, if few cases were given any other."""
        spellings: dict[str | None, Counter[Any]] = defaultdict(Counter)
        pairs = set()
        for record, answer in zip(self.usable, answers, strict=False):
            pairs.add((record.case, key := _key(answer)))
            spellings[key][answer if key else None] += 1
        counts = Counter(key for _, key in pairs if key).most_common(MAX_OPTIONS)
        common = {key: spellings[key].most_common(1)[0][0] for key, count in counts if count > 1}
        if len(common) < 2 or sum(key not in common for _, key in pairs) > _MOST_NEW * len(pairs):
            return {}
        if common.keys() == set(NO_YES):
            return common
        return {str(as_text(value)): value for value in common.values()}


def _key(answer: Any) -> str | None:
    text = as_text(answer)
    return folded(text) if text and len(text) <= _LONGEST_OPTION else None


def _object(reply: str | None) -> dict[str, Any]:
    value = decoded(reply)
    return value if isinstance(value, dict) else {}


def _stand_in(name: str, column: Sequence[Any]) -> Any:
    """What the gate can write in a field with no loss, or None."""
    given = [value for value in column if value is not None]
    if _CONFIDENCE.search(name) and all(type(v) in (int, float) and 0 <= v <= 1 for v in given):
        return PROBABILITY
    if _REASONING.search(name) and all(isinstance(value, str) for value in given):
        return _NO_REASONING
    return None
