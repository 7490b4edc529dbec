"""Replaces smooth activations with sums of ReLUs, for chips that have nothing else.

The first ReLU follows the layer before it. The others are taken from its result by layers with one
weight per channel, so the layer before is never computed twice.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence

import torch
from torch import Tensor

from ...diagnostics import Origin
from ...ir import Blob, Graph, Node, Op, Substitution, Weight, drop_dead_nodes, ops
from .activations import Activation, smooth_activations
from .histogram import Histogram
from .relu_fit import ReluSum, fit_relus

SMOOTH_AS_RELUS = "smooth_as_relus"
TERMS, DEFAULT_TERMS = range(2, 7), 3


def smooth_as_relus(
    graph: Graph,
    terms: int,
    batches: Iterable[Sequence[Tensor]],
    inner_only: bool = False,
    spared: Collection[Origin] = (),
) -> list[Substitution]:
    """Replace each smooth activation with ReLUs that are fitted, per channel, on these inputs.

    With ``inner_only``, an activation that no weights follow stays exact, for a host to compute.
    So does one that a call in ``spared`` made.
    """
    activations = smooth_activations(graph, inner_only)
    found = {a.nodes[-1]: a for a in activations if a.nodes[-1].origin not in spared}
    histograms = _observe(graph, found, batches) if found else {}
    old_nodes, graph.nodes = graph.nodes, []
    for node in old_nodes:
        if activation := found.get(node):
            x, weights = histograms[node].points()
            _add_relus(graph, activation, fit_relus(x, activation(x), weights, terms))
        else:
            graph.nodes.append(node)
    drop_dead_nodes(graph)
    return [Substitution(SMOOTH_AS_RELUS, node.origin) for node in found]


def _observe(
    graph: Graph, found: dict[Node, Activation], batches: Iterable[Sequence[Tensor]]
) -> dict[Node, Histogram]:
    histograms = {node: Histogram(a.source.shape[a.axis]) for node, a in found.items()}

    def watch(node: Node, inputs: list[Tensor]) -> list[Tensor]:
        if activation := found.get(node):
            x = inputs[node.inputs.index(activation.source)]
            histograms[node].add(
                x.movedim(activation.axis, 0).reshape(x.shape[activation.axis], -1)
            )
        return node.op.outputs(*inputs)

    observed = Graph(graph.inputs, graph.nodes, [node.output for node in found])
    drop_dead_nodes(observed)
    observed.outputs = []
    for batch in batches:
        observed.run(*batch, hook=watch)
    return histograms


def _add_relus(graph: Graph, activation: Activation, fit: ReluSum) -> None:
    """Append the nodes of one sum. The last of them writes the activation's own result."""
    last, axis = activation.nodes[-1], activation.axis

    def add(op: Op, *inputs: Blob) -> Blob:
        return graph.add(op, *inputs, origin=last.origin)

    def per_channel(x: Blob, scale: Tensor, shift: Tensor) -> Blob:
        if (len(x.shape), axis) != (4, 1):
            return add(ops.Scale(axis, Weight(scale), Weight(shift)), x)
        kernel, window = Weight(scale.reshape(-1, 1, 1, 1)), ops.Window(groups=len(scale))
        return add(ops.Convolution(kernel, Weight(shift), window), x)

    def total(terms: list[Blob]) -> Blob:
        return add(ops.EltwiseSum(), *terms) if terms[1:] else terms[0]

    first = add(ops.ReLU(), add(ops.Bias(axis, Weight(-fit.knots[:, 0])), activation.source))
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
    total(added)
    graph.nodes[-1].outputs = last.outputs
    graph.nodes[-1].absorbed = [node.origin for node in activation.nodes[:-1]]
