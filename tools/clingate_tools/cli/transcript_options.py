"""The flags with which `replay`, `eval` and `fit` choose among recorded calls."""

import re
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING, Annotated

from typer import BadParameter, Option

if TYPE_CHECKING:
    from clingate_tools.transcripts import Filter

FILES = "A table of cases, decision logs or their folder, or a Langfuse or LangSmith export."

_PANEL = "Choosing recorded calls"
_AGO = re.compile(r"(\d{1,4}) ?([hdw])")
_HOURS = {"h": 1, "d": 24, "w": 24 * 7}

Since = Annotated[
    str | None,
    Option(
        metavar="WHEN",
        help="Only calls from then on: 2026-03-01 (UTC), an ISO time, or 12h, 7d or 2w ago.",
        rich_help_panel=_PANEL,
    ),
]
Until = Annotated[
    str | None, Option(metavar="WHEN", help="Only calls before then.", rich_help_panel=_PANEL)
]
Prompts = Annotated[
    list[str] | None,
    Option(
        metavar="HASH",
        help="Only calls with this system prompt, as the report lists it. Repeatable.",
        rich_help_panel=_PANEL,
    ),
]


def filter_of(since: str | None, until: str | None, prompts: list[str] | None) -> "Filter":
    from clingate_tools.transcripts import Filter

    start, end = _moment(since, "--since"), _moment(until, "--until")
    return Filter(since=start, until=end, prompts=prompts or ())


def _moment(text: str | None, flag: str) -> datetime | None:
    if text is None:
        return None
    if ago := _AGO.fullmatch(text):
        return datetime.now(UTC) - timedelta(hours=int(ago[1]) * _HOURS[ago[2]])
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        raise BadParameter(
            f"{flag} takes a date such as 2026-03-01, or an age such as 7d."
        ) from None
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)
