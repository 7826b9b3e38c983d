"""Takes a request to its decision: check, split, encode what is not cached, read, judge."""

import os
import threading
import time
from collections.abc import Callable, Collection, Sequence
from functools import partial
from itertools import chain, islice

from clingate.v1 import gate_pb2 as pb
from clingate_server.engine.cache import Cache
from clingate_server.engine.errors import Abandoned
from clingate_server.engine.info import describe
from clingate_server.engine.limits import Limits
from clingate_server.engine.queue import Alive, EncodeQueue
from clingate_server.engine.request import as_of, facts_of, max_error_of, queries_of
from clingate_server.engine.verdict import judge
from clingate_server.model.facts import Fact
from clingate_server.model.model import Model
from clingate_server.model.reading import Encoded, Reading

# Of a fact and a question or an option. Past this, the heads can take longer than the encoder.
_MANY_PAIRS = 20_000


class Engine:
    """Thread-safe. `lanes` is how many batches may be in the encoder at once."""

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
            model.encode,
            lanes=lanes,
            max_waiting=max_queue,
            batch_tokens=model.unified.encoder.run_tokens,
        )
        self._model = model
        self._slow_turn = threading.Lock()
        self._uncertified = frozenset(uncertified)

    def decide(
        self, request: pb.DecideRequest, alive: Alive = lambda: True, *, wait: bool = False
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
        asked = queries_of(request, self._model.catalogue, self.limits)
        day = as_of(request)
        facts = facts_of(request.state, self.limits)
        texts = [self._model.texts(query) for query in asked.values()]

        timings = pb.Timings()
        encoded = self._encode(facts, texts, timings, alive, wait)
        rest = iter(encoded[len(facts) :])
        queries = [
            query._replace(encoded=list(islice(rest, len(its)))) if its else query
            for query, its in zip(asked.values(), texts, strict=True)
        ]
        read = partial(self._model.read, facts, encoded[: len(facts)], queries, day)
        pairs = len(facts) * sum([len(its) or 1 for its in texts])
        slow = pairs > _MANY_PAIRS or self._model.needs_checkpoint(queries)
        reading = self._in_turn(read, alive, wait) if slow else read()
        questions = [query.question for query in queries]
        decision = judge(questions, reading, max_error, self._uncertified)

        for answer, key in zip(decision.answers, asked, strict=True):
            answer.key = key
        decision.id = os.urandom(16).hex()
        decision.bundle_hash = self._model.hash
        decision.fact_count = len(facts)
        decision.token_count = sum([each.tokens for each in encoded])
        if request.include_facts:
            decision.facts.extend(map(str, facts))
        timings.total_ms = (time.perf_counter() - start) * 1e3
        decision.timings.CopyFrom(timings)
        return decision

    def _in_turn(self, read: Callable[[], Reading], alive: Alive, wait: bool) -> Reading:
        """Slow readings go one at a time, and count toward the queue even if all was cached."""
        with self.queue.admit(wait=wait), self._slow_turn:
            if not alive():
                raise Abandoned
            return read()

    def _encode(
        self,
        facts: list[Fact],
        asked: Sequence[Sequence[Fact]],
        timings: pb.Timings,
        alive: Alive,
        wait: bool,
    ) -> list[Encoded]:
        """The facts, then each ask's texts, encoded."""
        texts = [*facts, *chain(*asked)]
        keys = [self.cache.key(text) for text in texts]
        distinct = dict(zip(keys, texts, strict=True))
        known = self.cache.find(list(distinct))
        counts = {key: encoded.tokens for key, encoded in known.items()}
        missing = [key for key in distinct if key not in known]
        if not missing:
            self._check_tokens([counts[key] for key in keys], asked)
            return [known[key] for key in keys]

        with self.queue.admit(wait=wait):
            tokens = self._model.tokenize([distinct[key] for key in missing])
            counts.update(zip(missing, map(len, tokens), strict=True))
            self._check_tokens([counts[key] for key in keys], asked)
            start = time.perf_counter()
            pending = iter(missing)
            for job in self.queue.encode(tokens, alive):
                # Kept part by part, so the retry of a request that timed out resumes its work.
                fresh = {next(pending): encoded for encoded in job.encoded}
                self.cache.keep(fresh.items())
                known.update(fresh)
                timings.encode_ms += job.encode_seconds * 1e3
            timings.queue_ms = (time.perf_counter() - start) * 1e3 - timings.encode_ms
        return [known[key] for key in keys]

    def _check_tokens(self, counts: list[int], asked: Sequence[Sequence[Fact]]) -> None:
        longest = max(counts, default=0)
        if longest > self.limits.max_fact_tokens:
            owners = [index for index, texts in enumerate(asked) for _ in texts]
            index = counts.index(longest)
            place = index - (len(counts) - len(owners))
            field = (
                f"Fact {index + 1} of state"
                if place < 0
                else f"asks[{owners[place]}].subject, or a part of its question,"
            )
            self.limits.check("max_fact_tokens", field, longest, "tokens")
        self.limits.check("max_tokens", "state, with the subjects,", sum(counts), "tokens")


def _check_uncertified(model: Model, names: Collection[str]) -> None:
    offered = [q.name for q in model.questions.values() if q.uncertified_threshold is not None]
    for name in names:
        if name not in offered:
            raise ValueError(
                f"--accept-uncertified {name}: no such question has an uncertified threshold. "
                f"Those that have one: {', '.join(offered) or 'none'}."
            )
