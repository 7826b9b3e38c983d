"""Draws the splits that `clingate_tools/datasets/data/splits.tsv` records."""

import hashlib
from itertools import chain
from pathlib import Path

import numpy as np
from scipy.cluster.hierarchy import DisjointSet

from clingate_lab import training_sets
from clingate_tools.datasets import sources
from clingate_tools.datasets.splits import SPLITS, Place

# The first set that a cluster touches gives its shares. Expert labels are scarce, and only they
# may certify, so most of them are kept from training.
_SHARES = {
    "smedqa": (0.15, 0.20, 0.43, 0.22),
    "craft-md": (0.55, 0.13, 0.19, 0.13),
    "gretel": (0.0, 0.20, 0.50, 0.30),
    "medmcqa": (0.50, 0.10, 0.0, 0.40),
    "": (0.88, 0.12, 0.0, 0.0),
}


def draw(data: Path) -> dict[str, Place]:
    """Assign every case by a hash of its cluster's name, so no seed or order can be tried."""
    readers = [sources.s_medqa, sources.craft_md, sources.mediq, training_sets.medqa]
    readers += [training_sets.medxpertqa, training_sets.trec, sources.gretel, training_sets.medmcqa]
    tiers = (sources.evimed(data, tier) for tier in ("derm", "agentclinic"))
    ids = [row.id for row in chain(*(read(data) for read in readers), *tiers)]
    clusters = DisjointSet(ids)
    for a, b in training_sets.overlaps(data):
        clusters.add(a)
        clusters.add(b)
        clusters.merge(a, b)
    places = {}
    for id in ids:
        members = clusters.subset(id)
        name = min(members)
        shares = next(s for key, s in _SHARES.items() if any(m.startswith(key) for m in members))
        position = int.from_bytes(hashlib.sha256(name.encode()).digest()[:4]) / 2**32
        places[id] = Place(name, SPLITS[np.searchsorted(np.cumsum(shares), position, "right")])
    return places
