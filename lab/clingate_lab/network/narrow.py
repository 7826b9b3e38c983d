"""Cuts a body down to fewer attention heads and neurons, losing as little as it can.

Layer by layer, it drops the units that the others can best stand in for, and refits the product
that reads them by least squares, so that it also makes up for what earlier layers lost.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from clingate_lab.network.body import Body, Layer
from clingate_server.bundles.manifests import Shape
from clingate_server.encoder.tokens import Batch

_RIDGE = 1e-4
_NEURONS_AT_ONCE = 16


@torch.no_grad()
def narrowed(full: Body, shape: Shape, sample: Sequence[Batch]) -> Body:
    body = Body(shape, full.words.num_embeddings).eval()
    body.load_state_dict({n: v for n, v in full.state_dict().items() if "layers." not in n}, False)
    ours, layouts = zip(*map(full.eval().embedded, sample), strict=True)
    x = theirs = torch.cat(ours)
    sizes = [len(each) for each in ours]

    def mixed(layer: Layer, x: Tensor) -> Tensor:
        return torch.cat(
            [layer.mixed(*pair) for pair in zip(torch.split(x, sizes), layouts, strict=True)]
        )

    for old, new in zip(full.layers, body.layers, strict=True):
        assert isinstance(old, Layer)
        assert isinstance(new, Layer)
        new.attention_norm.load_state_dict(old.attention_norm.state_dict())
        new.output_norm.load_state_dict(old.output_norm.state_dict())

        theirs = theirs + old.output(mixed(old, theirs))
        channels = mixed(old, x)
        kept = _refit(new.output, channels, theirs - x, old.attention_norm, shape.head_size)
        _copy_rows(old.attend, new.attend, (torch.arange(3)[:, None] * channels.shape[1] + kept))
        x = new.attention_norm(x + new.output(channels[:, kept]))
        theirs = old.attention_norm(theirs)

        theirs = theirs + old.down(functional.gelu(old.up(theirs)))
        neurons = functional.gelu(old.up(x))
        kept = _refit(new.down, neurons, theirs - x, old.output_norm, 1)
        _copy_rows(old.up, new.up, kept)
        x = new.output_norm(x + new.down(neurons[:, kept]))
        theirs = old.output_norm(theirs)
    return body


def _copy_rows(old: nn.Linear, new: nn.Linear, rows: Tensor) -> None:
    new.weight.copy_(old.weight[rows.ravel()])
    new.bias.copy_(old.bias[rows.ravel()])


def _refit(product: nn.Linear, x: Tensor, target: Tensor, norm: nn.LayerNorm, size: int) -> Tensor:
    """Fits `product` to the target from the best groups of `size` columns, and returns those."""
    # A token that the next norm shrinks, and a channel that it mutes, matter less.
    weights = 1 / target.std(1, keepdim=True).clamp(min=float(target.std(1).median()))
    centre, mean = ((v * weights**2).sum(0) / (weights**2).sum() for v in (x, target))
    x, target = (x - centre) * weights, (target - mean) * weights
    gram, cross = (x.T @ x).double(), (x.T @ target).double()
    gram += torch.eye(len(gram)) * _RIDGE * gram.diagonal().mean()
    kept, inverse = torch.arange(len(gram)), gram.inverse()
    while (extra := (len(kept) - product.in_features) // size) > 0:
        fitted = (inverse @ cross[kept] * norm.weight).view(-1, size, cross.shape[1])
        groups = len(fitted)
        blocks = inverse.view(groups, size, groups, size).diagonal(dim1=0, dim2=2).permute(2, 0, 1)
        losses = (fitted * torch.linalg.solve(blocks, fitted)).sum((1, 2))
        gone = torch.zeros(groups, dtype=torch.bool)
        gone[losses.argsort()[: min(extra, max(_NEURONS_AT_ONCE // size, 1))]] = True
        gone = gone.repeat_interleave(size)
        across = inverse[~gone][:, gone]
        inverse = inverse[~gone][:, ~gone] - across @ inverse[gone][:, gone].inverse() @ across.T
        kept = kept[~gone]
    product.weight.copy_((inverse @ cross[kept]).T)
    product.bias.copy_(mean - product.weight @ centre[kept])
    return kept
