"""Reads a running sidecar's Prometheus endpoint back into the figures that people ask for."""

from collections import Counter
from dataclasses import dataclass, field, replace
from http.client import HTTPException
from typing import Self
from urllib.request import ProxyHandler, build_opener

from prometheus_client.parser import text_string_to_metric_families

from clingate_server.telemetry.emergency import CLEARED, FLAGGED, UNSURE

_RESULTS = (FLAGGED, CLEARED, UNSURE, "self_harm")
_BUNDLE = ("name", "created", "source")
_QUANTILES = {"p50": 0.5, "p95": 0.95, "p99": 0.99}


@dataclass(kw_only=True)
class Scrape:
    model_loaded: bool = False
    reload_refused: bool = False
    # Each one's name, date and source.
    bundles: list[dict[str, str]] = field(default_factory=list)
    queue_depth: int = 0
    # Answers are counted by (question, verdict, reason); a whole decision's question is "".
    outcomes: Counter[tuple[str, str, str]] = field(default_factory=Counter)
    # By the emergency check's result. Flags for self-harm are also counted as "self_harm".
    emergency: Counter[str] = field(default_factory=Counter)
    failures: Counter[str] = field(default_factory=Counter)
    cache: Counter[str] = field(default_factory=Counter)
    # Decisions that took at most so many seconds.
    within: Counter[float] = field(default_factory=Counter)

    @classmethod
    def of(cls, address: str) -> Self:
        url = f"http://{address.removeprefix('http://').removesuffix('/metrics')}/metrics"
        try:
            with build_opener(ProxyHandler({})).open(url, timeout=5) as response:
                families = list(text_string_to_metric_families(response.read().decode()))
        except (OSError, HTTPException, ValueError):
            families = []
        if not any(family.name == "clingate_server_model_loaded" for family in families):
            raise OSError(
                f"No gate serves metrics at {address}. Start it with `clingate serve --metrics "
                "HOST:PORT`, and give that address here, not the one that callers use."
            )
        scrape = cls()
        for family in families:
            for sample in family.samples:
                scrape._add(sample.name, sample.labels, sample.value)
        return scrape

    def _add(self, name: str, labels: dict[str, str], value: float) -> None:
        count, status = int(value), labels.get("rpc_status_code", "")
        match name.removeprefix("clingate_server_"):
            case "model_loaded":
                self.model_loaded = bool(count)
            case "reload_refused":
                self.reload_refused = bool(count)
            case "bundle":
                self.bundles.append({key: labels.get(f"clingate_{key}", "") for key in _BUNDLE})
            case "queue_depth":
                self.queue_depth = count
            case "answers_total" | "decisions_total":
                verdict, reason = labels["clingate_verdict"], labels["clingate_reason"]
                self.outcomes[labels.get("clingate_question", ""), verdict, reason] = count
            case "emergency_checks_total":
                self.emergency[labels["clingate_emergency"]] += count
                self.emergency["self_harm"] += count * (labels["clingate_self_harm"] == "true")
            case "cache_hits_total" | "cache_misses_total" as counter:
                self.cache[counter.split("_")[1]] = count
            case "rpc_server_call_duration_seconds_bucket" if status == "OK":
                self.within[float(labels["le"])] += count
            case "rpc_server_call_duration_seconds_count" if status != "OK":
                self.failures[status] += count

    def since(self, earlier: "Scrape") -> "Scrape":
        return replace(
            self,
            outcomes=self.outcomes - earlier.outcomes,
            emergency=self.emergency - earlier.emergency,
            failures=self.failures - earlier.failures,
            cache=self.cache - earlier.cache,
            within=self.within - earlier.within,
        )

    def summary(self) -> "Summary":
        questions = sorted({question for question, _, _ in self.outcomes} - {""})
        return Summary(
            model_loaded=self.model_loaded,
            reload_refused=self.reload_refused,
            bundles=self.bundles,
            decisions=self._rates(""),
            questions={question: self._rates(question) for question in questions},
            emergency={name: self.emergency[name] for name in _RESULTS},
            latency_ms={name: self._bound(share) for name, share in _QUANTILES.items()},
            failures=dict(self.failures),
            cache_hit_rate=_share(self.cache["hits"], self.cache.total()),
            queue_depth=self.queue_depth,
        )

    def _rates(self, question: str) -> "Rates":
        rows = [(*key[1:], n) for key, n in self.outcomes.most_common() if key[0] == question]
        count = sum(n for _, _, n in rows)
        escalations = {reason: n for verdict, reason, n in rows if verdict == "escalate"}
        return Rates(count, _share(sum(escalations.values()), count), escalations)

    def _bound(self, share: float) -> float | None:
        """The first bucket's edge that this share of decisions is within."""
        total = self.within[float("inf")]
        edges = [edge for edge, n in self.within.items() if n >= share * total > 0]
        return min((edge * 1e3 for edge in edges if edge != float("inf")), default=None)


@dataclass
class Rates:
    count: int
    escalation_rate: float | None
    escalations: dict[str, int]


@dataclass(kw_only=True)
class Summary:
    model_loaded: bool
    reload_refused: bool
    bundles: list[dict[str, str]]
    decisions: Rates
    questions: dict[str, Rates]
    emergency: dict[str, int]
    latency_ms: dict[str, float | None]
    failures: dict[str, int]
    cache_hit_rate: float | None
    queue_depth: int


def _share(part: int, whole: int) -> float | None:
    return part / whole if whole else None
