"""What a committee made of the proposed causes."""

from collections.abc import Iterable

from clingate_agents.records import Record
from clingate_agents.review import Review, Verdict

QUESTION = "Cause of death"


def verdicts_on(records: Iterable[Record], review: Review) -> dict[Record, Verdict]:
    """For each record that was reviewed as it stands now."""
    found = ((record, review.verdicts(record).get(QUESTION)) for record in records)
    return {record: verdict for record, verdict in found if verdict}
