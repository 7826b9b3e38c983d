"""The sizes past which a request is refused whole."""

from dataclasses import dataclass

from clingate_server.engine.errors import TooLarge


@dataclass(frozen=True, kw_only=True)
class Limits:
    max_request_bytes: int = 1 << 20
    max_facts: int = 20_000
    max_fact_tokens: int = 8_192
    max_tokens: int = 250_000
    max_questions: int = 256

    def check(self, limit: str, field: str, count: int, unit: str) -> None:
        allowed = getattr(self, limit)
        if count > allowed:
            raise TooLarge(
                f"{field} has {count:,} {unit}; the limit is {allowed:,}. "
                f"Send less at a time, or raise --{limit.replace('_', '-')}."
            )
