"""What a fitted bundle reads, and what it refuses."""

import json
from pathlib import Path

import numpy as np
import pytest

from clingate_server.bundles import folder as bundle
from clingate_server.bundles.errors import BundleError
from clingate_server.bundles.manifests import HeadBundle
from clingate_server.engine.model import Model
from clingate_server.heads.fitted import features
from clingate_server.reading import Given, Query

RASH = "I have an itchy rash on my arms. It is not dry."
FIXTURE = Path(__file__).with_name("desk")


@pytest.fixture(scope="module")
def desk(fit, messages):
    return fit(messages[:100], "--retrospective", name="desk")


def test_it_reads_nothing_of_the_shipped_heads_but_a_veto(desk):
    model, facts = desk.model, desk.model.encoder.split(RASH)
    state = model.full.state(Given(facts), model.encoder.encoded(facts))
    head, queries = model.catalogue.heads["desk"], [Query(desk.question)]
    (served,) = head.estimate(state, queries)
    assert served.population
    assert head.estimate(state._replace(outputs=None), queries) == [served]
    vetoed = head.estimate(state._replace(outputs=None, outside=True), queries)
    assert vetoed == [served._replace(population=None)]


def test_a_damaged_bundle_is_refused_by_name_before_it_is_asked(model, desk):
    manifest, tensors = desk.bundle
    fewer = desk.question.model_copy(update={"options": desk.question.options[1:]})
    unchecked = manifest.settings | {"references": {}}
    updates = [
        {"questions": (fewer,)},
        {"questions": ()},
        {"settings": {}},
        {"settings": unchecked},
    ]
    damaged = [(manifest.model_copy(update=update), tensors) for update in updates]
    for name, tensor in tensors.items():
        damaged += [(manifest, {n: t for n, t in tensors.items() if n != name})]
        changes = [tensor[None], *([np.full(tensor.shape, np.nan)] if tensor.size else [])]
        damaged += [(manifest, tensors | {name: changed}) for changed in changes]
    for each in damaged:
        with pytest.raises(BundleError, match="Bundle desk is damaged"):
            Model(model.full, beside=[HeadBundle(*each)])


@pytest.mark.parametrize(
    "edit", [{"opens_denial": ["never"]}, {"closes_denial": []}, {"commonest": "doctor"}]
)
def test_an_edited_word_list_is_noticed_at_load(model, desk, edit):
    manifest, tensors = desk.bundle
    settings = manifest.settings | {"words": manifest.settings["words"] | edit}
    edited = HeadBundle(manifest.model_copy(update={"settings": settings}), tensors)
    assert edited.hash != desk.bundle.hash
    with pytest.raises(BundleError, match="reference outputs"):
        Model(model.full, beside=[edited])


def test_a_change_to_the_features_is_noticed_at_load(model, desk, monkeypatch):
    monkeypatch.setattr(features, "unit", lambda vectors: vectors)
    with pytest.raises(BundleError, match="reference outputs"):
        Model(model.full, beside=[bundle.read(desk.folder)])


def test_a_bundle_that_was_fitted_earlier_still_gives_its_stored_answers(model):
    """Users keep their bundles. If this fails, mend the code: do not fit the fixture again."""
    served = Model(model.full, beside=[bundle.read(FIXTURE)])
    head, queries = served.catalogue.heads["desk"], [Query(served.questions["desk"])]
    for stored in json.loads(FIXTURE.with_suffix(".json").read_bytes()):
        facts = served.encoder.split(facts=stored["facts"])
        given = Given(facts, len(stored["facts"]))
        # The shipped domain check may be retrained.
        state = model.full.state(given, served.encoder.encoded(facts))._replace(outside=False)
        (estimate,) = head.estimate(state, queries)
        assert estimate.population == stored["population"]
        found = [*estimate.probabilities, estimate.score]
        assert found == pytest.approx([*stored["probabilities"], stored["score"]], abs=0.05)
