"""Trains a body on every output at once, keeping the pretrained model's sense of likeness."""

import random
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import accumulate, islice, pairwise

import numpy as np
import torch
from rich.progress import track
from torch import Tensor, nn
from torch.nn import functional

from clingate_lab.examples import Example
from clingate_lab.network.body import Body
from clingate_lab.network.pool import Pool, Targets, pooled_losses
from clingate_server.encoder.tokens import Tokens
from clingate_server.reading import Floats
from clingate_text import Fact

BATCH = 48
_IMITATION = 12.0
_COMBINED = 0.4
_POOL_RATE, _WORD_RATE = 4e-3, 2e-4
# Where the processor has it, products are four times as fast. Elsewhere they would be slower.
_HAS_BFLOAT16 = bool(torch.cpu.get_capabilities().get("avx512_bf16"))
# Intents that are a request of their own, whatever else a message asks.
_ERRANDS = ("refill", "appointment", "admin", "results")


class Network(nn.Module):
    def __init__(self, body: Body) -> None:
        super().__init__()
        self.body, self.pool = body, Pool(body.shape.width)
        # Into the pretrained model's space, so that the body need not give up its own.
        self.meaning = nn.Linear(body.shape.width, body.shape.width)
        nn.init.eye_(self.meaning.weight)


def _combined(
    batch: Sequence[Example], rows: Sequence[list[int]], rng: random.Random
) -> Iterator[tuple[Example, list[int]]]:
    """More states from windows that are encoded anyway: pairs of examples, and parts of one."""
    known = [index for index, example in enumerate(batch) if "emergency" in example.flags]
    calm = [index for index in known if batch[index].calm]
    for index in known if calm else ():
        first, other = batch[index], rng.choice(calm)
        second = batch[other]
        flags = first.dangers
        sent = [e for e in (first, second) if e.source == "portal" and e.choices]
        asked = {next(iter(e.choices["intent"].best)) for e in sent}
        if len(asked) == 2 and asked & {*_ERRANDS} and not asked & {"social", "off_topic"}:
            flags["two_requests"] = 1.0
        # An aside, which has no label of its own, leaves every answer as it was.
        aside = second.source == "dangers" and not second.choices
        joined = first if aside else replace(first, choices={}, flags=flags)
        yield joined, rows[index] + rows[other]
        if first.calm and len(rows[index]) > 1:
            yield replace(first, choices={}, flags={"emergency": 0.02}), [rng.choice(rows[index])]


def finetune(
    network: Network,
    examples: Sequence[Example],
    tokens: Tokens,
    lessons: Mapping[Fact, Floats],
    rate: float,
    rng: random.Random,
) -> None:
    """One pass over `examples`, in order. `lessons` are the vectors to imitate, where known."""
    batches = [examples[start : start + BATCH] for start in range(0, len(examples) - BATCH, BATCH)]
    body = [value for name, value in network.body.named_parameters() if name != "words.weight"]
    groups = [
        {"params": body, "lr": rate},
        {"params": network.meaning.parameters(), "lr": 1e-3},
        # The vectors are small, so the weights that read them have far to go.
        {"params": network.pool.parameters(), "lr": _POOL_RATE, "weight_decay": 0.05},
    ]
    optimizers = (
        torch.optim.AdamW(groups, fused=True),
        torch.optim.SparseAdam([network.body.words.weight], _WORD_RATE),
    )
    schedules = [
        torch.optim.lr_scheduler.LambdaLR(
            each, lambda step: min((step + 1) / 80, 1 - step / len(batches))
        )
        for each in optimizers
    ]
    for batch in track(batches, "Training the encoder"):
        network.train()
        facts = [fact for example in batch for fact in example.facts]
        packed = tokens.pack(tokens.tokenize(facts))
        with torch.autocast("cpu", torch.bfloat16, enabled=_HAS_BFLOAT16):
            vectors = network.body(packed).cpu()
        windows = iter(packed.windows_per_fact)
        ends = accumulate((sum(islice(windows, len(e.facts))) for e in batch), initial=0)
        rows = [list(range(*span)) for span in pairwise(ends)]
        examples, states = zip(
            *zip(batch, rows, strict=True), *_combined(batch, rows, rng), strict=True
        )
        each = pooled_losses(network.pool(vectors, states), Targets.of(examples))
        loss = (each[:BATCH].sum() + _COMBINED * each[BATCH:].sum()) / BATCH
        if taught := [index for index, fact in enumerate(facts) if fact in lessons]:
            lengths = torch.tensor(packed.windows_per_fact)
            ours: Tensor = network.meaning(torch.segment_reduce(vectors, "mean", lengths=lengths))
            theirs = torch.from_numpy(np.stack([lessons[facts[index]] for index in taught]))
            loss += _IMITATION * (1 - functional.cosine_similarity(ours[taught], theirs).mean())
        network.zero_grad()
        torch.autograd.backward(loss)
        nn.utils.clip_grad_norm_(body, 1.0)
        for optimizer, schedule in zip(optimizers, schedules, strict=True):
            optimizer.step()
            schedule.step()
    network.eval()
