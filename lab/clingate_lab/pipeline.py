"""From public data to a certified bundle, in the order that keeps the splits apart."""

import json
import random
from collections.abc import Sequence
from itertools import chain
from pathlib import Path

import torch
from rich.console import Console

from clingate_lab import (
    augment,
    card,
    corpus,
    cut_offs,
    grading,
    messages,
    other_turns,
    outputs,
    withdrawal,
)
from clingate_lab.examples import CHOICES, DATA, OUTPUTS, Example
from clingate_lab.network import pipeline as networks
from clingate_lab.objectives import OBJECTIVES, Objective
from clingate_lab.workbench import Workbench
from clingate_server.bundles import folder
from clingate_server.bundles.manifests import Bundle, EncoderBundle, Manifest
from clingate_server.encoder.encoder import Encoder
from clingate_server.engine.model import Model
from clingate_server.heads.full import Full
from clingate_server.heads.outputs import CLINICAL, LAY
from clingate_server.question import Question
from clingate_server.reading import Tensors
from clingate_text import Fact
from clingate_tools.datasets import certificates, diagnoses, sources


def train(
    data: Path,
    out: Path,
    encoder: Path | None,
    *,
    seed: int,
    epochs: int,
    objective: str,
    device: str,
) -> str:
    """Writes a bundle to `out`, and returns its card. `encoder` is a bundle to keep it from."""
    folder.check_writable(out)
    kept = _kept(encoder) if encoder else None
    examples = corpus.load(data)
    train = [example for example in examples if example.split == "train"]
    stored, pool = kept or networks.train(train, epochs=epochs, seed=seed, device=device)
    with Console(stderr=True).status("Fitting the heads") as status:
        fitted = fit_heads(stored, pool, examples, data, out.name, OBJECTIVES[objective], seed)
        status.update("Certifying")
        fitted = certified(fitted, data)
    trained = "a kept encoder" if kept else f"{epochs} epochs"
    text = card.render(fitted, f"seed {seed}, {trained}, objective {objective}")
    folder.write(fitted, text, out, source="clingate train")
    return text


def _kept(path: Path) -> tuple[EncoderBundle, Tensors]:
    """What was trained together: the encoder, and the pool that reads its vectors."""
    bundle = folder.read(path)
    if not isinstance(bundle, Bundle):
        raise ValueError(f"{path} holds no encoder. Give --encoder a full bundle.")
    return bundle.encoder, {k: v for k, v in bundle.tensors.items() if k.startswith("pool.")}


def fit_heads(
    stored: EncoderBundle,
    pool: Tensors,
    examples: Sequence[Example],
    data: Path,
    name: str,
    objective: Objective,
    seed: int,
) -> Bundle:
    """A bundle with no certificates. Only `train` and `select` are read."""
    rng = random.Random(seed)
    torch.manual_seed(seed)
    train = [example for example in examples if example.split == "train"]
    held = [example for example in examples if example.split == "select"]
    select = {
        CLINICAL: [example for example in held if example.source in corpus.EXAMS],
        LAY: list(map(messages.example, sources.messages(data, "select"))),
        "other": [e for e in held if not e.cluster and e.source not in augment.REAL],
    }
    graded = [
        diagnosis
        for llm in sources.INTERVIEWERS
        for diagnosis in diagnoses.load(data, llm, ("train", "select"))
    ]
    # Nonsense stays out of the lexicon, and retellings would count a case twice.
    documents = [e.facts for e in train if e.source not in ("gibberish", "atomic")]
    documents += [[Fact(d.draft)] for d in graded if d.split == "train" and d.trial == 0][::3]
    encoder = Encoder(stored, torch.get_num_threads())
    bench = Workbench(encoder, pool, documents)
    bench.encode(fact for example in chain(*select.values()) for fact in example.facts)
    outputs.fit_lexical(bench, train, objective)
    outputs.fit_garbled(bench, train, rng)
    outputs.fit_accepted(bench, train)
    outputs.fit_temperatures(bench, select)
    outputs.fit_confidence(bench, select)
    other_turns.fit(bench, train, rng)
    grading.fit(bench, data, graded, seed)
    manifest = Manifest(
        name=name,
        built_on=stored.hash,
        weights_sha256=folder.weights_hash(bench.tensors),
        outputs=OUTPUTS,
        cut_offs=cut_offs.fit(bench, data, select),
        questions=tuple(
            Question(**{"options": CHOICES.get(fields["name"])} | fields)
            for fields in json.loads((DATA / "questions.json").read_bytes())
        ),
    )
    served = Full(Bundle(manifest, bench.tensors, stored))
    references = {text: served.reference(text) for text in networks.REFERENCES}
    return Bundle(manifest.model_copy(update={"references": references}), bench.tensors, stored)


def certified(fitted: Bundle, data: Path) -> Bundle:
    model = Model(Full(fitted, torch.get_num_threads()))
    questions = []
    for question in fitted.manifest.questions:
        question = withdrawal.without_rare_errors(model, question, data)
        issued = tuple(certificates.issue(model, question, data, "certify"))
        question = question.model_copy(update={"certificates": issued})
        questions.append(withdrawal.without_contradicted(model, question, data))
    return fitted._replace(manifest=fitted.manifest.model_copy(update={"questions": (*questions,)}))
