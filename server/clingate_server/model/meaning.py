"""Maps the encoder's vectors to the teacher's space, where a dot product is a likeness."""

import numpy as np

from clingate_server.model.reading import Floats, Tensors


def meanings(vectors: Floats, weights: Tensors) -> Floats:
    return unit(vectors @ weights["meaning.weight"] + weights["meaning.bias"])


def unit(vectors: Floats) -> Floats:
    lengths = np.sqrt(np.einsum("...i,...i->...", vectors, vectors) + 1e-12)
    return vectors / lengths[..., None]  # type: ignore[no-any-return]
