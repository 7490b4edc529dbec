"""Changes that keep a legal graph's values, and steer it past the faults of Xilinx's tools."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch

from ...diagnostics import THE_OUTPUT
from ...ir import Blob, Editor, Graph, Node, Op, Weight, ops
from ...ir import primitives as p
from ...ir.builder import apply
from ...ir.value import Value
from ...passes.legalize import keep, rewrite
from .architecture import Architecture
from .int8_positions import NEGLIGIBLE
from .layers import DeephiResize
from .layout import Layout, layouts, needed_as_feature_maps
from .placement import ACTIVATIONS, carrier_of, fuses
from .rules import with_slopes


def activate_before_concat(graph: Graph) -> None:
    """Apply an activation to each part of a Concat, where the layer before can run it."""
    editor = Editor(graph)
    waiting = [node for node in graph.nodes if isinstance(node.op, ACTIVATIONS)]
    rectified = {node.output for node in waiting if isinstance(node.op, ops.ReLU)}
    for node in waiting:
        concat = editor.private_writer(node)
        if concat and isinstance(concat.op, ops.Concat):
            editor.merge_into_writer(node, concat.op)
            for position, part in enumerate(concat.inputs):
                if not (isinstance(node.op, ops.ReLU) and part in rectified):
                    waiting.append(editor.insert(node.op, concat, position))
                    waiting[-1].origin = node.origin
    editor.commit()


def keep_foldable_norms(graph: Graph) -> None:
    """Turn a BatchNorm into a Scale, except where the quantizer folds it rightly.

    That is with its own Scale, straight after a convolution that is not a depthwise Deconvolution.
    """
    editor, readers = Editor(graph), graph.readers()
    for node in editor:
        if not isinstance(norm := node.op, ops.BatchNorm):
            continue
        before, after = editor.private_writer(node), next(iter(readers[node.output]), None)
        if after and not (isinstance(after.op, ops.Scale) and editor.private_writer(after)):
            after = None
        scale = (norm.variance.array.astype(np.float64) + norm.eps) ** -0.5
        shift = -norm.mean.array * scale
        if after and isinstance(own := after.op, ops.Scale):
            if before and _takes_norm(before.op) and own.scale.array.any():
                zeros = Weight(torch.zeros(own.scale.shape))
                after.op = replace(own, shift=own.shift or zeros)
                continue
            shift = shift * own.scale.array + (own.shift.array if own.shift else 0)
            scale = scale * own.scale.array
        node.op = ops.Scale(1, Weight(scale), Weight(shift))
        if after:
            editor.merge_into_writer(after, node.op)


def _takes_norm(op: Op) -> bool:
    grouped = isinstance(op, ops.Deconvolution) and op.window.groups > 1
    return isinstance(op, ops.Weighted) and not grouped


def copy_shared_blobs(graph: Graph) -> None:
    """Copy a blob that one layer reads twice, and an output that a layer reads.

    The compiler stops at the first, and a board does not return the second.
    """
    layout = layouts(graph)

    def copy(blob_shape: Sequence[int], is_map: bool) -> Op:
        if is_map:
            return ops.Scale(1, Weight(torch.ones(blob_shape[1])), no_fold=True)
        return ops.Reshape(tuple(blob_shape), no_fold=True)

    editor = Editor(graph)
    for node in editor:
        seen = set()
        for position, blob in enumerate(node.inputs):
            if blob in seen:
                editor.insert(copy(blob.shape, layout[blob] is not Layout.PLAIN), node, position)
            seen.add(blob)
    taken = {*graph.inputs, *graph.readers()}
    for position, blob in enumerate(graph.outputs):
        if blob in taken:
            op = copy(blob.shape, layout[blob] is not Layout.PLAIN and len(blob.shape) == 4)
            graph.outputs[position] = graph.add(op, blob, origin=THE_OUTPUT)
            graph.outputs[position].symbol = blob.symbol
        taken.add(blob)


def carry_activations(architecture: Architecture, graph: Graph) -> None:
    """Give an activation a layer to run inside, if the one before it cannot do that."""
    writers, readers, layout = graph.writers(), graph.readers(), layouts(graph)

    def is_alone(node: Node) -> bool:
        carrier = carrier_of(node, writers, readers)
        return not (carrier and fuses(node.op, carrier.op, architecture))

    def carried(op: Op, x: Value) -> Value:
        if isinstance(op, ops.LeakyReLU):
            return with_slopes(x, torch.tensor(op.slope))
        return keep(op, keep(ops.Scale(1, Weight(torch.ones(x.shape[1]))), x))

    activations = (node for node in graph.nodes if isinstance(node.op, ACTIVATIONS))
    on_maps = (node for node in activations if layout[node.output] is Layout.NHWC)
    rewrite(graph, filter(is_alone, on_maps), carried)


def avoid_unsafe_scales(architecture: Architecture, graph: Graph) -> None:
    """Write a Scale as a convolution where the quantizer would go wrong.

    It gives factors or shifts that are all zero the position 32767, and mends that only in a
    convolution. And it takes a second Scale after a BatchNorm for that norm's own.
    """
    norms: set[Blob] = set()
    after_norms: set[Blob] = set()  # an activation in place keeps the blob's name
    for node in graph.nodes:
        if isinstance(node.op, ops.BatchNorm):
            norms.add(node.output)
        elif isinstance(node.op, (ops.Scale, *ACTIVATIONS)):
            earlier = norms if isinstance(node.op, ops.Scale) else after_norms
            after_norms.update(node.outputs if node.inputs[0] in earlier else ())

    def is_unsafe(node: Node) -> bool:
        op = node.op
        if not isinstance(op, ops.Scale) or node.inputs[0] in norms or op.may_give_infinity(False):
            return False
        usable = op.shift and op.shift.array.any() and op.scale.array.any()
        return not (usable and architecture.depthwise) or node.inputs[0] in after_norms

    def as_convolution(op: ops.Scale, x: Value) -> Value:
        bias = op.shift.tensor if op.shift and op.shift.array.any() else None
        return p.convolve(x, op.scale.tensor.reshape(-1, 1, 1, 1), bias, groups=x.shape[1])

    rewrite(graph, filter(is_unsafe, graph.nodes), as_convolution)


def add_zero_biases(graph: Graph) -> None:
    """Give a bias of zeros to a layer that has none, and gets none from a BatchNorm.

    The quantizer takes a missing bias to have the position 0, and makes small weights coarser
    until they suit it. A bias of zeros is moved instead. Integers lose nothing either way.
    """
    normalized = {node.inputs[0] for node in graph.nodes if isinstance(node.op, ops.BatchNorm)}
    zeros = functools.cache(lambda size: Weight(torch.zeros(size)))  # shared weights stay shared
    for node in graph.nodes:
        if not isinstance(op := node.op, ops.Weighted) or op.bias or node.output in normalized:
            continue
        if op.weight.tensor.frac().any():
            node.op = replace(op, bias=zeros(op.num_output))


def avoid_zero_weights(graph: Graph) -> None:
    """Put one negligible weight into a layer that only gives its bias.

    The quantizer calibrates a layer whose weights are all zero as if it had no bias either.
    """
    for node in graph.nodes:
        op = node.op
        if isinstance(op, ops.Weighted) and op.bias and not op.weight.array.any():
            weight = torch.zeros(op.weight.shape)
            weight.view(-1)[0] = 64 * 2.0**-NEGLIGIBLE
            node.op = replace(op, weight=Weight(weight)) if op.bias.array.any() else op


def round_after_softmax(graph: Graph) -> None:
    """Put a resize by 1 after a Softmax that other layers compute on.

    The quantizer gives a Softmax no position and then aborts, but it rounds after a resize.
    """
    needed = needed_as_feature_maps(graph)
    inner = (n for n in graph.nodes if isinstance(n.op, ops.Softmax) and n.output in needed)

    def rounded(op: Op, x: Value) -> Value:
        return apply(DeephiResize("nearest", x.shape[2:]), apply(op, x))

    rewrite(graph, inner, rounded)
