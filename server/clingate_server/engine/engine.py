"""Takes a request to its decision: check, split, encode what is not cached, read, judge."""

import os
import threading
import time
from collections.abc import Collection, Mapping, Sequence

from clingate import GateError
from clingate.v1 import gate_pb2 as pb
from clingate_server.engine.cache import Cache, Entry
from clingate_server.engine.decider import Counts
from clingate_server.engine.errors import Abandoned, Invalid, Refusal
from clingate_server.engine.info import describe
from clingate_server.engine.limits import Limits
from clingate_server.engine.model import Model
from clingate_server.engine.queue import Alive, EncodeQueue
from clingate_server.engine.request import given_of, max_error_of, queries_of
from clingate_server.engine.verdict import judge
from clingate_server.question import Question
from clingate_server.reading import Encoded, Notes, Plan, Posted, Raw
from clingate_text import Fact, history

# Of a fact and a question or an option. Past this, the heads can take longer than the encoder.
_MANY_PAIRS = 20_000


class Engine:
    """Thread-safe. `lanes` is how many batches may be in the encoder at once."""

    broken = False

    def __init__(
        self,
        model: Model,
        *,
        limits: Limits,
        lanes: int,
        max_queue: int,
        cache_mb: int,
        uncertified: Collection[str] = (),
    ) -> None:
        _check_uncertified(model, uncertified)
        self.limits = limits
        self.info = describe(model, self.limits, uncertified)
        self.cache = Cache(cache_mb << 20)
        self.queue = EncodeQueue(
            model.encoder.encode,
            lanes=lanes,
            max_waiting=max_queue,
            batch_tokens=model.encoder.run_tokens,
        )
        self.capacity = self.queue.capacity
        self._model = model
        self._slow_turn = threading.Lock()
        self._uncertified = frozenset(uncertified)

    def counts(self) -> Counts:
        cache, queue = self.cache, self.queue
        levels = cache.bytes_used, queue.depth
        return Counts(cache.hits, cache.misses, queue.jobs, queue.batches, *levels)

    def close(self) -> None:
        """It holds only memory."""

    def is_retrospective(self, asks: Sequence[pb.Ask]) -> bool:
        try:
            asked = queries_of(pb.DecideRequest(asks=asks), self._model.catalogue, self.limits)
        except Refusal:  # Decide will say why
            return False
        return all(query.question.retrospective for query in asked.values())

    def decide(
        self,
        request: pb.DecideRequest,
        alive: Alive = lambda: True,
        *,
        wait: bool = False,
        posted: Posted | None = None,
    ) -> pb.DecideResponse:
        """The decision, or a `Refusal` raised.

        `alive` says whether the caller still wants it. With `wait`, a full queue is joined anyway,
        so the transport must bound such calls itself.
        """
        start = time.perf_counter()
        if not alive():
            raise Abandoned
        self.limits.check("max_request_bytes", "The request", request.ByteSize(), "bytes")
        max_error = max_error_of(request)
        model, timings = self._model, pb.Timings()
        queries = queries_of(request, model.catalogue, self.limits)
        questions = [query.question for query in queries.values()]
        given = given_of(request, model.encoder, self.limits)
        if posted:
            given = given._replace(raw=self._in_old_words(posted, questions))
        cached = self.cache.find(given.facts)
        notes = {fact: cached[fact].notes if fact in cached else Notes() for fact in given.facts}
        plan = model.plan(given, list(queries.values()), [notes[fact] for fact in given.facts])
        others = sum([len(turn.facts) for turn in plan.other_turns])
        self.limits.check("max_facts", "state, in its other turns,", others, "facts")

        facts, encoded = given.facts, self._encode(plan, cached, notes, timings, alive, wait)
        pairs = len(facts) * sum([len(texts) or 1 for texts in plan.asked])
        if pairs > _MANY_PAIRS or any(question.name in model.slow for question in questions):
            # Slow readings go one at a time, and count toward the queue even if all was cached.
            with self.queue.admit(wait=wait), self._slow_turn:
                if not alive():
                    raise Abandoned
                reading = model.read(plan, encoded)
        else:
            reading = model.read(plan, encoded)
        if posted and posted.unread_turn:
            held = [e._replace(vetoed=e.vetoed or "OUT_OF_DOMAIN") for e in reading.estimates]
            reading = reading._replace(estimates=held)
        decision = judge(questions, reading, max_error, self._uncertified)

        for answer, key in zip(decision.answers, queries, strict=True):
            answer.key = key
        if holds := [a for a in decision.answers if a.reason == pb.REASON_INSUFFICIENT_EVIDENCE]:
            missing = history.missing(facts, lambda fact: _covered(fact, notes[fact]))
            for answer in holds:
                answer.missing.extend(missing)
        decision.id = os.urandom(16).hex()
        decision.bundle_hash = model.hash
        decision.fact_count = len(facts)
        decision.token_count = sum([encoded[text].tokens for text in plan.counted])
        decision.emergency_facts.extend([str(facts[index]) for index in reading.emergency.reasons])
        if request.include_facts:
            decision.facts.extend(map(str, facts))
        timings.total_ms = (time.perf_counter() - start) * 1e3
        decision.timings.CopyFrom(timings)
        return decision

    def _in_old_words(self, posted: Posted, questions: Sequence[Question]) -> Raw | None:
        """A JSON state as format 1 words it, if one of its questions is asked."""
        frozen = self._model.frozen
        if not frozen or all(question.name in self._model.heads for question in questions):
            return None

        def check(length: int) -> None:
            self.limits.check("max_request_bytes", "The JSON, as words,", length, "characters")

        try:
            return frozen.worded(posted.state, check)
        except GateError as error:
            raise Invalid(f"state: {error}") from None

    def _encode(
        self,
        plan: Plan,
        cached: Mapping[Fact, Entry],
        notes: Mapping[Fact, Notes],
        timings: pb.Timings,
        alive: Alive,
        wait: bool,
    ) -> dict[Fact, Encoded]:
        """The limits on tokens are checked before anything is encoded.

        `cached` and `notes` are those of the state's own facts.
        """
        texts = dict.fromkeys(plan.texts)
        if rest := [text for text in texts if text not in notes]:
            cached = {**cached, **self.cache.find(rest)}
        known = {text: entry.encoded for text, entry in cached.items()}
        counts = {text: encoded.tokens for text, encoded in known.items()}
        missing = [text for text in texts if text not in known]
        if not missing:
            self._check_tokens(plan, counts)
            return known

        def prepare(start: int, end: int) -> None:
            for text in missing[start:end]:
                if text in notes:
                    self._model.prepare(text, notes[text])

        with self.queue.admit(wait=wait):
            tokens = self._model.encoder.tokens.tokenize(missing)
            self._check_tokens(plan, counts | dict(zip(missing, map(len, tokens), strict=True)))
            start = time.perf_counter()
            pending = iter(missing)
            for job in self.queue.encode(tokens, alive, prepare if plan.checked else None):
                # Kept part by part, so the retry of a request that timed out resumes its work.
                fresh = {next(pending): encoded for encoded in job.encoded}
                self.cache.keep(
                    (text, Entry(its, notes.get(text) or Notes())) for text, its in fresh.items()
                )
                known.update(fresh)
                timings.encode_ms += job.encode_seconds * 1e3
            timings.queue_ms = (time.perf_counter() - start) * 1e3 - timings.encode_ms
        return known

    def _check_tokens(self, plan: Plan, tokens: Mapping[Fact, int]) -> None:
        texts = plan.counted
        counts = [tokens[text] for text in texts]
        longest = max(counts, default=0)
        if longest > self.limits.max_fact_tokens:
            owners = [index for index, its in enumerate(plan.asked) for _ in its]
            index = counts.index(longest)
            place = index - (len(counts) - len(owners))
            field = (
                f"Fact {index + 1} of state"
                if place < 0
                else f"asks[{owners[place]}].subject, or a part of its question,"
            )
            self.limits.check("max_fact_tokens", field, longest, "tokens")
        self.limits.check("max_tokens", "state, with the subjects,", sum(counts), "tokens")
        # What only the emergency check reads has room of its own, or it would halve the limit.
        also = sum(tokens.values()) - sum([tokens[text] for text in set(texts)])
        self.limits.check("max_tokens", "state, in its other turns,", also, "tokens")


def _covered(fact: Fact, notes: Notes) -> Sequence[str]:
    if notes.covered is None:
        notes.covered = tuple(history.covered(fact))
    return notes.covered


def _check_uncertified(model: Model, names: Collection[str]) -> None:
    offered = [q.name for q in model.questions.values() if q.uncertified_threshold is not None]
    for name in names:
        if name not in offered:
            raise ValueError(
                f"--accept-uncertified {name}: no such question has an uncertified threshold. "
                f"Those that have one: {', '.join(offered) or 'none'}."
            )
