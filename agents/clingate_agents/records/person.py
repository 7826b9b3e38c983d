"""A patient's age, sex and death, as structured data gives them."""

import calendar
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import date

_ADULT = 18
_PEOPLE = {"female": ("girl", "woman"), "male": ("boy", "man")}


@dataclass(frozen=True)
class Person:
    """Dates are ISO, and may be only a year or a month."""

    sex: str = ""
    born: str = field(default="", repr=False)
    died: str = field(default="", repr=False)
    deceased: bool = False

    def __post_init__(self) -> None:
        for partial in filter(None, (self.born, self.died)):
            span(partial)

    def is_deceased(self, as_of: date | None) -> bool:
        return not is_after(self.died, as_of) if self.died else self.deceased

    def differs(self, other: "Person") -> bool:
        sexes = {self.sex, other.sex} >= _PEOPLE.keys()
        return sexes or not (self.born.startswith(other.born) or other.born.startswith(self.born))

    def sentences(self, as_of: date | None) -> Iterator[str]:
        """The birthday is left out."""
        dead, born, end = self.is_deceased(as_of), self.born, as_of or date.today()
        if dead and self.died:
            end = min(end, span(self.died)[1])
        # A birth date that is only a year may leave the age open, and so does an undated death.
        dated = born and (self.died or not dead)
        ages = {_age(birth, end) for birth in span(born)} if dated else set()
        child = bool(born) and end.year - int(born[:4]) <= _ADULT and f"{_ADULT}-year" not in ages
        noun = _PEOPLE.get(self.sex, ("child", "person"))[not child]
        verb = "was" if dead else "is"
        if len(ages) == 1 and (age := ages.pop()):
            article = "an" if age.startswith(("8", "11-", "18-")) else "a"
            yield f"The patient {verb} {article} {age}-old {noun}."
        else:
            if self.sex in _PEOPLE:
                yield f"The patient {verb} {self.sex}."
            if born:
                yield f"The patient was born in {born[:4]}."
        if dead:
            yield f"The patient died {on(self.died)}." if self.died else "The patient has died."


def span(partial: str) -> tuple[date, date]:
    """The first and last days of a year, a month or a day."""
    year, month, number = [*map(int, partial.split("-")), 0, 0][:3]
    last = calendar.monthrange(year, month or 12)[1]
    return date(year, month or 1, number or 1), date(year, month or 12, number or last)


def is_after(partial: str, as_of: date | None) -> bool:
    return bool(partial and as_of and span(partial)[0] > as_of)


def on(partial: str) -> str:
    return f"{'on' if len(partial) == len('YYYY-MM-DD') else 'in'} {partial}"


def _age(born: date, today: date) -> str:
    months = (today.year - born.year) * 12 + today.month - born.month - (today.day < born.day)
    if months < 1:
        return f"{(today - born).days}-day" if today >= born else ""
    return f"{months // 12}-year" if months >= 24 else f"{months}-month"
