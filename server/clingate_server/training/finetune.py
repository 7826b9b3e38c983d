"""Trains the encoder on routing, emergencies and domain at once, while it imitates the teacher."""

import random
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from rich.progress import track
from torch import Tensor, nn
from torch.nn import functional

from clingate_server.model.download import TOKENIZER
from clingate_server.model.graph import WIDTH
from clingate_server.model.heads import DOMAIN, DOMAINS, EMERGENCY, SPECIALTY
from clingate_server.model.reading import Floats, Tensors
from clingate_server.model.tokens import Tokens
from clingate_server.training import augment, teacher
from clingate_server.training.corpus import Example
from clingate_server.training.student import Pool, Student

_UNTAUGHT = ("atomic", "interview", "summary", "negated", "gibberish", "framed", "sentence")
_BATCH = 64
_IMITATION = 4.0


def _whole(example: Example) -> str:
    return " ".join(map(str, example.facts))


def _lessons(examples: Sequence[Example], cache: Path, device: str) -> dict[str, Floats]:
    """The teacher's vectors for states and facts, on their leading principal components."""
    taught = [example for example in examples if example.source not in _UNTAUGHT]
    texts = [_whole(example) for example in taught]
    texts += [str(fact) for e in taught if e.source != "medxpertqa" for fact in e.facts]
    vectors = teacher.embed(texts, cache, device)
    centred = np.stack(list(vectors.values()))
    centred -= centred.mean(0)
    components = np.linalg.eigh(centred.T @ centred)[1][:, -WIDTH:]
    return dict(zip(vectors, centred @ components, strict=True))


def _imitation(vectors: Tensor, texts: list[str], lessons: dict[str, Floats]) -> Tensor:
    known = [index for index, text in enumerate(texts) if text in lessons]
    targets = torch.from_numpy(np.stack([lessons[texts[index]] for index in known]))
    return 1 - functional.cosine_similarity(vectors[known], targets).mean()


def _task_loss(outputs: Tensor, alarm: Tensor, batch: Sequence[Example]) -> Tensor:
    specialty, domain = torch.zeros(len(batch), SPECIALTY.stop), torch.zeros(len(batch), 3)
    emergency, known = torch.zeros(len(batch)), torch.zeros(len(batch))
    for row, example in enumerate(batch):
        if example.specialty is not None:
            specialty[row] = torch.from_numpy(example.specialty) * 0.95 + 0.05 / SPECIALTY.stop
        elif example.source in ("negated", "gibberish"):
            specialty[row] = 1 / SPECIALTY.stop
        if example.domain:
            domain[row, DOMAINS.index(example.domain)] = 1
        if example.emergency is not None:
            emergency[row], known[row] = 0.01 + 0.98 * example.emergency, 1
    binary = functional.binary_cross_entropy_with_logits
    return (
        functional.cross_entropy(outputs[:, SPECIALTY], specialty) * 1.5
        + functional.cross_entropy(outputs[:, DOMAIN], domain) / 2
        + binary(outputs[:, EMERGENCY], emergency, known) * 2
        + binary(alarm, emergency, known)
    )


def finetune(
    examples: Sequence[Example], folder: Path, cache: Path, *, epochs: int, seed: int, device: str
) -> Tensors:
    """The encoder's deltas, the pool's weights, and the map into the teacher's space."""
    lessons = _lessons(examples, cache, device)
    rng = random.Random(seed)
    torch.manual_seed(seed)
    tokens = Tokens(folder / TOKENIZER)
    student, pool = Student(folder).to(device), Pool(EMERGENCY + 1)
    # The teacher's space is only a rotation away, so the student need not give up its own.
    bridge = nn.Linear(WIDTH, WIDTH)
    batches: list[list[Example]] = []
    for _ in range(epochs):
        drawn = list(augment.epoch(examples, rng))
        rng.shuffle(drawn)
        batches += [
            drawn[start : start + _BATCH] for start in range(0, len(drawn) - _BATCH, _BATCH)
        ]
    facts = list({fact: None for batch in batches for example in batch for fact in example.facts})
    ids = dict(zip(facts, tokens.tokenize(facts), strict=True))
    body = [value for name, value in student.named_parameters() if name != "codes"]
    groups = [body, [student.codes], [*pool.parameters(), *bridge.parameters()]]
    optimizer = torch.optim.AdamW([{"params": g} for g in groups], weight_decay=0.01, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimizer, [5e-4, 3e-3, 2e-3], len(batches), pct_start=0.08, anneal_strategy="linear"
    )
    for batch in track(batches, "Training the encoder"):
        facts = [fact for example in batch for fact in example.facts]
        packed = tokens.pack([ids[fact] for fact in facts])
        with torch.autocast(torch.device(device).type, torch.bfloat16):
            vectors = student(packed).cpu()
        windows = iter(packed.windows_per_fact)
        pooled = pool(vectors, [sum(next(windows) for _ in e.facts) for e in batch])
        per_fact = torch.tensor(packed.windows_per_fact)
        by_fact = torch.segment_reduce(vectors, "mean", lengths=per_fact)
        loss = _task_loss(pooled.outputs, pooled.alarm, batch) + _IMITATION * (
            _imitation(bridge(pooled.summary), [_whole(example) for example in batch], lessons)
            + _imitation(bridge(by_fact), [str(fact) for fact in facts], lessons)
        )
        optimizer.zero_grad()
        torch.autograd.backward(loss)
        nn.utils.clip_grad_norm_(body, 1.0)
        optimizer.step()
        schedule.step()
    sample = [tokens.pack([ids[f] for e in batch for f in e.facts]) for batch in batches[:10]]
    meaning = {
        f"meaning.{name}": value.numpy().T.copy() for name, value in bridge.state_dict().items()
    }
    return {**student.cpu().export(sample), **pool.export(), **meaning}
