"""Decides whether the patient died, from every word for death and every sign of life."""

from collections.abc import Sequence

from clingate_agents.adjudication.events import DEATH_RECORD, DEATHS
from clingate_agents.adjudication.readings import Reading

# How many sentences may follow "lost to follow-up" without showing that the patient came back.
_POSTSCRIPT = 3


def settle(readings: Sequence[Reading]) -> bool:
    """Returns whether the patient is known to live. If no death stands, each becomes "possible".

    deaths.py explains the marks.
    """
    events = [(at, e) for at, reading in enumerate(readings) for e in reading.events if e.happened]

    def last(name: str) -> int:
        return max((at for at, event in events if event.name == name), default=-1)

    living = max((at for at, each in enumerate(readings) if "living" in each.cues), default=-1)
    alive = last("alive")
    active = max(alive, last("discharge"), living)
    deaths = [(at, event) for at, event in events if event.name in (*DEATHS, DEATH_RECORD)]
    for at, death in deaths:
        doubts = {"unsure": True, "stray": True, "implied": at < active, "named": at <= alive}
        doubts["in_prose"] = doubts["named"] or at < living
        if death.found_by == "llm" or not any(map(doubts.get, death.marks)):
            return False
    for _, death in deaths:
        death.status = "possible"
    someone = any(reading.events or "person" in reading.cues for reading in readings)
    told = max((at for at, reading in enumerate(readings) if reading.moves_on), default=-1)
    found = last("unknown_status") < max(active, last("admission"), told - _POSTSCRIPT, 0)
    outlived = (at <= active or ("stray" in death.marks and at < told) for at, death in deaths)
    torn = any("in_prose" in death.marks and at > alive for at, death in deaths)
    return someone and found and not torn and all(outlived)
