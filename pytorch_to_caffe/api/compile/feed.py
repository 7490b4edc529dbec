"""Shares an image's preprocessing between the vendor's files and the net."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import torch
from torch import Tensor

from ...data.preprocess import Preprocess
from ...diagnostics import THE_INPUT
from ...frontend.convert.preprocess import apply_preprocess
from ...ir import Blob, Graph, Node, Op, Shape, Weight, ops
from ...ir.builder import Builder
from ...ir.value import Value
from ...targets.bundle import Bundler, Normalization

_SAME = 1e-7  # what float32 cannot tell apart


class Feed(NamedTuple):
    """How a deployment's first input reaches the model."""

    graph: Graph
    """The model, behind the part of the preprocessing that is not the vendor's."""
    normalization: Normalization | None = None
    """The vendor's part."""
    first_step: Graph | None = None
    """Turns the deployment's input into the graph's. None if the two are the same."""


def net_feed(graph: Graph, preprocess: Preprocess | None) -> Feed:
    """Leave all preprocessing to the graph, as an export does."""
    if preprocess is None:
        return Feed(graph)
    front = Graph([replace(graph.inputs[0], symbol=None)])
    with Builder(front).active() as builder:
        pixels = Value(front.inputs[0].shape, blob=front.inputs[0])
        front.outputs = [builder.blob(apply_preprocess(preprocess, pixels))]
    return Feed(_behind(front, graph.clone()))


def vendor_feed(
    graph: Graph, preprocess: Preprocess, takes_pixels: bool, bundler: Bundler
) -> Feed | None:
    """Let the vendor's files do what they can. None if that is nothing, or there is no image.

    Without ``takes_pixels`` the deployment is fed what the model is fed.
    """
    shape = graph.inputs[0].shape
    if len(shape) != 4 or shape[1] not in (1, 3):
        return None
    gain, offset = (part.flatten() for part in preprocess.gain_and_offset(shape))
    model = Normalization(
        tuple((-offset / gain + 0).tolist()), tuple(gain.tolist()), preprocess.model_order
    )
    chip = bundler.normalization(model.in_order(preprocess.net_order))
    if chip is None:
        return None
    pixels = Normalization((0.0,) * shape[1], (1.0,) * shape[1], preprocess.net_order)
    graph = graph.clone()
    if model.order != chip.order and _reverse_channels(graph):
        rest = _conversion(shape, chip, model.in_order(chip.order))
    else:
        rest = _conversion(shape, chip, model)
    first_step = _conversion(shape, pixels if takes_pixels else model, chip, by_product=False)
    return Feed(_behind(rest, graph), chip, first_step if first_step.nodes else None)


def _conversion(
    shape: Shape, given: Normalization, wanted: Normalization, by_product: bool = True
) -> Graph:
    """Make the graph that turns one form of an image into another."""
    graph = Graph([x := Blob(shape)])
    if given.order != wanted.order and shape[1] > 1:
        by_matrix = ops.Convolution(Weight(torch.eye(3).flip(0)[:, :, None, None]), None)
        reverse = by_matrix if by_product else ops.Gather(1, torch.tensor([2, 1, 0]))
        x = graph.add(reverse, x, origin=THE_INPUT)
    given = given.in_order(wanted.order)
    scale = _numbers(wanted.scale) / _numbers(given.scale)
    shift = (_numbers(given.mean) - _numbers(wanted.mean)) * _numbers(wanted.scale)
    shift[shift.abs() < _SAME * _numbers(wanted.scale).abs()] = 0
    if shift.any() or (scale - 1).abs().max() > _SAME:
        x = graph.add(ops.Scale(1, Weight(scale), Weight(shift)), x, origin=THE_INPUT)
    graph.outputs = [x]
    return graph


def _numbers(values: tuple[float, ...]) -> Tensor:
    return torch.tensor(values, dtype=torch.float64)


def _behind(front: Graph, graph: Graph) -> Graph:
    """Feed the graph's first input from the front's output. Both graphs are used up."""
    if front.nodes:
        writer = front.writers()[front.outputs[0]]
        writer.outputs = [graph.inputs[0]]
        graph.nodes, graph.inputs[0] = [*front.nodes, *graph.nodes], front.inputs[0]
    return graph


def _reverse_channels(graph: Graph) -> bool:
    """Make the graph take its first input's channels in reverse, if only kernels must change."""
    readers, reversed_blobs, kernels = graph.readers(), [graph.inputs[0]], list[Node]()
    for blob in reversed_blobs:
        for node in readers[blob]:
            if _treats_channels_alike(node.op):
                reversed_blobs.append(node.output)
            elif isinstance(node.op, ops.Convolution) and node.op.window.groups == 1:
                kernels.append(node)
            else:
                return False
    if not set(graph.outputs).isdisjoint(reversed_blobs):
        return False
    for blob in reversed_blobs:
        blob.symbol = None
    for node in kernels:
        assert isinstance(node.op, ops.Convolution)
        node.op = replace(node.op, weight=Weight(node.op.weight.tensor.flip(1)))
    return True


def _treats_channels_alike(op: Op) -> bool:
    if isinstance(op, ops.Pad):
        return not any(map(any, op.margins[:-2]))
    return isinstance(op, (ops.Affine, ops.Pool))
