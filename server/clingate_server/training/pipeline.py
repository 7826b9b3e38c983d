"""From public data to a certified bundle, in the order that keeps the splits apart."""

import json
import random
from pathlib import Path

import torch
from rich.console import Console

from clingate_server.model import bundle, download, facts
from clingate_server.model.bundle import Bundle, EncoderPin, Manifest, Reference
from clingate_server.model.facts import Fact
from clingate_server.model.model import Model
from clingate_server.model.question import Question
from clingate_server.model.reading import Tensors
from clingate_server.model.unified import Unified
from clingate_server.training import (
    card,
    certificates,
    corpus,
    diagnoses,
    grading,
    guards,
    held_out,
    routing,
)
from clingate_server.training.finetune import finetune
from clingate_server.training.labels import DATA, SPECIALTIES
from clingate_server.training.objectives import OBJECTIVES, Objective
from clingate_server.training.workbench import Workbench


def train(
    data: Path, out: Path, cache: Path, *, seed: int, epochs: int, objective: str, device: str
) -> str:
    """Writes a bundle to `out`, and returns its model card."""
    bundle.check_writable(out)
    folder = download.fetch_encoder()
    examples = [example for example in corpus.load(data) if example.split == "train"]
    encoder = finetune(examples, folder, cache, epochs=epochs, seed=seed, device=device)
    with Console(stderr=True).status("Fitting the heads") as status:
        fitted = fit_heads(encoder, folder, data, out.name, OBJECTIVES[objective], seed)
        status.update("Certifying")
        fitted = certified(fitted, folder, data)
    text = card.render(fitted.manifest, f"seed {seed}, {epochs} epochs, objective {objective}")
    bundle.write(fitted, text, out)
    return text


def fit_heads(
    encoder: Tensors, folder: Path, data: Path, name: str, objective: Objective, seed: int
) -> Bundle:
    """A bundle with no certificates. Only `train` and `select` are read."""
    rng = random.Random(seed)
    torch.manual_seed(seed)
    examples = corpus.load(data)
    train, select = ([e for e in examples if e.split == split] for split in ("train", "select"))
    graded = [
        diagnosis
        for llm in corpus.INTERVIEWERS
        for diagnosis in diagnoses.load(data, llm, ("train", "select"))
    ]
    # Nonsense stays out of the lexicon, so that the domain head sees it as unseen words.
    documents = [e.facts for e in train if e.source not in ("gibberish", "atomic")]
    documents += [[Fact(d.draft)] for d in graded if d.split == "train" and d.trial == 0][::3]
    bench = Workbench(folder, encoder, documents)
    routing.fit_lexical(bench, train, objective, rng)
    routing.fit_checks(bench, select)
    public = held_out.vignettes(data, "select") + held_out.lay(data, "select")
    routing.fit_specialty(bench, select, public)
    grading.fit_sufficient(bench, graded)
    grading.fit_answer_ok(bench, graded, rng)
    manifest = Manifest(
        name=name,
        encoder=EncoderPin(
            repository=download.REPOSITORY,
            revision=download.REVISION,
            sha256={file: bundle.digest(folder / file) for file in download.FILES},
            splitter=facts.VERSION,
        ),
        weights_sha256=bundle.weights_hash(bench.tensors),
        guards=guards.fit(bench, data, select),
        questions=tuple(
            Question(**{"options": SPECIALTIES} | fields)
            for fields in json.loads((DATA / "questions.json").read_bytes())
        ),
        references=tuple(
            Reference(text=text, probabilities=bench.heads(facts.split(text)).specialty)
            for text in json.loads((DATA / "references.json").read_bytes())
        ),
    )
    return Bundle(manifest, bench.tensors)


def certified(fitted: Bundle, folder: Path, data: Path) -> Bundle:
    model = Model(Unified(fitted, folder))
    questions = tuple(
        question.model_copy(
            update={"certificates": tuple(certificates.issue(model, question, data, "certify"))}
        )
        for question in fitted.manifest.questions
    )
    return Bundle(fitted.manifest.model_copy(update={"questions": questions}), fitted.tensors)
