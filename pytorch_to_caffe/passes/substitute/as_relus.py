"""Smooth activations as sums of ReLUs, for chips that have nothing else.

The first ReLU follows the layer before it. The others are taken from its result by layers with one
weight per channel, so the layer before is never computed twice.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

import torch
from torch import Tensor

from ...estimate import Speed
from ...ir import Blob, Graph, Weight, ops
from .activations import Activation
from .relu_fit import ReluSum, fit_relus
from .smoother import Add, Site, Smoother, Stand

_USUAL_TERMS = 3


class AsRelus(Smoother):
    name, choices = "smooth_as_relus", range(2, 7)

    def fit(self, sites: Sequence[Site], graph: Graph, speed: Speed) -> list[Stand]:
        terms = self.terms or _USUAL_TERMS
        return [
            Stand(terms, partial(_build, activation, fit_relus(x, y, weights, terms)))
            for activation, x, y, weights in sites
        ]


def _build(activation: Activation, fit: ReluSum, add: Add) -> Blob:
    def per_channel(x: Blob, scale: Tensor, shift: Tensor) -> Blob:
        return add(activation.per_channel(scale, shift), x)

    def total(terms: list[Blob]) -> Blob:
        return add(ops.EltwiseSum(), *terms) if terms[1:] else terms[0]

    lowered = add(ops.Bias(activation.axis, Weight(-fit.knots[:, 0])), activation.source)
    first = add(ops.ReLU(), lowered)
    added = [per_channel(first, fit.slopes[:, 0], fit.offset[:, 0])]
    subtracted: list[Blob] = []
    for slope, knot in zip(fit.slopes.T[1:], fit.knots.T[1:], strict=True):
        term = add(
            ops.ReLU(), per_channel(first, slope.abs(), slope.abs() * (fit.knots[:, 0] - knot))
        )
        (subtracted if (slope < 0).any() else added).append(term)
    if subtracted:
        ones = torch.ones(len(fit.knots))
        added.append(per_channel(total(subtracted), -ones, 0 * ones))
    return total(added)
