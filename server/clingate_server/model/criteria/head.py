"""Serves `inclusion` and `exclusion`."""

from collections.abc import Sequence

from clingate_server.model.bundle import HeadBundle
from clingate_server.model.facts import Fact
from clingate_server.model.head import State
from clingate_server.model.reading import Estimate, Query
from clingate_server.model.unified import Unified


class Criteria:
    def __init__(self, bundle: HeadBundle, unified: Unified) -> None:
        self._unified = unified

    def texts(self, query: Query) -> Sequence[Fact]:
        return []

    def estimate(self, state: State, queries: Sequence[Query]) -> Sequence[Estimate]:
        sizes = (len(query.question.options) for query in queries)
        return [Estimate([1 / n] * n, 1 / n, "any") for n in sizes]
