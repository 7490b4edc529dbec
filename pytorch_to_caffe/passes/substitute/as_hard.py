"""Smooth activations from hard sigmoids, for chips that multiply activations.

Each hard sigmoid has a slope and a shift for each channel, so it needs a depthwise layer. As a
ReLU6 it runs inside that layer. So one gate and its product take no longer than a hard swish.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial

import torch

from ...estimate import Speed
from ...ir import Blob, Graph, Node, Op, Weight, ops
from ...ir.change import Gating
from .activations import Activation, before_weights
from .gate_fit import GateSum, fit_gates
from .smoother import Add, Site, Smoother, Stand

_MORE_TIME = 0.42  # the share of the chip's time that further gates may add


class AsHard(Smoother):
    name, choices, record = "smooth_as_hard", range(1, 4), Gating
    makes_gates = True

    def fit(self, sites: Sequence[Site], graph: Graph, speed: Speed) -> list[Stand]:
        counts = [self.terms] * len(sites) if self.terms else _affordable(sites, graph, speed)
        return [
            Stand(gates, partial(_build, site.activation, _fitted(site, gates)[0]))
            for site, gates in zip(sites, counts, strict=True)
        ]


def _fitted(site: Site, gates: int) -> tuple[GateSum, float]:
    return fit_gates(site.x, site.y, site.weights, gates, site.activation.is_self_gated)


def _affordable(sites: Sequence[Site], graph: Graph, speed: Speed) -> list[int]:
    """Give each activation one gate, and more where they cost least, while the time lasts.

    A third one is worth it only for a sigmoid on a vector, as that scales whole channels.
    """
    inner, replaced = before_weights(graph), {n for site in sites for n in site.activation.nodes}
    times = speed.layers_ms(graph)
    rest = (n for n in graph.nodes if n not in replaced and (n.macs or n.outputs[0] in inner))
    costs = [_gate_ms(site.activation, speed) for site in sites]
    left = _MORE_TIME * (sum(map(times.__getitem__, rest)) + sum(costs))
    counts = [1] * len(sites)
    by_cost = sorted(range(len(sites)), key=costs.__getitem__)
    for number in [*by_cost, *(n for n in by_cost if _is_vector_gate(sites[n].activation))]:
        if costs[number] <= left:
            counts[number] += 1
            left -= costs[number]
    return counts


def _is_vector_gate(activation: Activation) -> bool:
    shape = activation.source.shape
    return not activation.is_self_gated and math.prod(shape[1:]) == shape[activation.axis]


def _gate_ms(activation: Activation, speed: Speed) -> float:
    """Estimate one gate, with the product or the sum that reads it."""
    x, origin = activation.source, activation.nodes[-1].origin
    ones = torch.ones(x.shape[activation.axis])
    layers: list[tuple[Op, list[Blob]]] = [(activation.per_channel(ones, ones), [x])]
    layers.append((ops.EltwiseSum(), [x, x]))
    return sum(speed.layer_ms(Node.of(op, inputs, origin)) for op, inputs in layers)


def _build(activation: Activation, fit: GateSum, add: Add) -> Blob:
    scale, offset, slopes, shifts = fit
    affine = ops.Scale(activation.axis, Weight(scale[:, 0]), Weight(offset[:, 0]))
    x = activation.source
    if activation.is_self_gated:  # the gates read the scaled value, so it folds into its writer
        x, slopes, shifts = add(affine, x), slopes / scale, shifts - slopes * offset / scale
    ramps = zip(slopes.T, shifts.T, strict=True)
    gates = [add(ops.Clamp(0.0, 6.0), add(activation.per_channel(*ramp), x)) for ramp in ramps]
    gate = gates[0]
    for other in gates[1:]:
        gate = add(ops.Add(), gate, other)
    return add(ops.Multiply(), x, gate) if activation.is_self_gated else add(affine, gate)
