"""A person's review of an agent's answers: the page in which it is made, and the file it saves."""

from clingate_agents.review.file import Entry, Review, ReviewError, Verdict, read_review
from clingate_agents.review.storage_key import write_page

__all__ = ["Entry", "Review", "ReviewError", "Verdict", "read_review", "write_page"]
