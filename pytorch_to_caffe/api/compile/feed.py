"""Shares the inputs' preprocessing between the host, the vendor's files and the net."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import torch
from torch import Tensor

from ...data.meaning import Meaning, Meanings, taking_pixels
from ...data.samples import Samples
from ...diagnostics import THE_INPUT
from ...frontend.convert.preprocess import apply_preprocess
from ...ir import Blob, Graph, Node, Op, Weight, ops
from ...ir.builder import Builder
from ...ir.value import Value
from ...targets.bundle import Bundler, Normalization

_SAME = 1e-7  # what float32 cannot tell apart


class Feed(NamedTuple):
    """How a deployment's inputs reach the model: by the host, then the chip, then the graph."""

    graph: Graph
    """The model, behind what is left of the preprocessing."""
    by_host: Mapping[int, Graph] = {}
    """What the host always does to an input, by its position."""
    normalization: Normalization | None = None
    """What the vendor's files state of the first input."""
    by_chip: Graph | None = None
    """That normalization alone, if the chip applies it."""


def net_feed(graph: Graph, meanings: Meanings) -> Feed:
    """Leave all preprocessing to the graph, as an export does."""
    inside = taking_pixels(meanings)
    graph = graph.clone() if inside else graph
    for position, meaning in inside.items():
        front = Graph([replace(graph.inputs[position], symbol=None)])
        with Builder(front).active() as builder:
            pixels = Value(front.inputs[0].shape, blob=front.inputs[0])
            front.outputs = [builder.blob(apply_preprocess(meaning.preprocess, pixels))]
        _behind(front, graph, position)
    return Feed(graph)


def host_feed(graph: Graph, meanings: Meanings) -> Feed:
    """Leave all preprocessing to the host, so that no net rounds raw pixels to signed 8 bits."""
    steps = {n: _conversion(one, _given(one), _model(one)) for n, one in meanings.items()}
    return Feed(graph.clone(), {position: step for position, step in steps.items() if step.nodes})


def vendor_feed(
    graph: Graph, meanings: Meanings, samples: Samples | None, bundler: Bundler
) -> Feed | None:
    """Let the vendor's files do what they can for the first input. None if that is nothing."""
    first = meanings.get(0)
    if not first or not first.is_image or first.layout != "NCHW" or first.white != 255:
        return None
    if bundler.chip_normalizes and samples and not _fit_8_bits(samples, first):
        return None
    model = _model(first)
    chip = bundler.normalization(model.in_order(first.preprocess.net_order))
    if chip is None:
        return None
    graph, by_host, *_ = host_feed(graph, {n: one for n, one in meanings.items() if n})
    is_reversed = model.order != chip.order and _reverse_channels(graph)
    rest = model.in_order(chip.order) if is_reversed else model
    _behind(_conversion(first, chip, rest, by_product=True), graph, 0)
    # The host goes as far as the chip's own buffer, so the input means the same on the board.
    fed = _pixels(first, chip.order) if bundler.chip_normalizes else chip
    if (step := _conversion(first, _given(first), fed)).nodes:
        by_host = {0: step, **by_host}
    by_chip = _conversion(first, fed, chip)
    return Feed(graph, by_host, chip, by_chip if by_chip.nodes else None)


def _fit_8_bits(samples: Samples, meaning: Meaning) -> bool:
    """A chip that normalises takes 8-bit pixels, which would clip other calibration tensors."""
    ends = (meaning.preprocess.pixels_for(x).aminmax() for x in samples.tensors(0))
    return all(low > -0.5 and high < 255.5 for low, high in ends)


def _model(meaning: Meaning) -> Normalization:
    gain, offset = (part.flatten() for part in meaning.preprocess.gain_and_offset(meaning.shape))
    mean = -offset / gain + 0
    return Normalization(tuple(mean.tolist()), tuple(gain.tolist()), meaning.preprocess.model_order)


def _pixels(meaning: Meaning, order: str) -> Normalization:
    return Normalization((0.0,) * meaning.channels, (1.0,) * meaning.channels, order)


def _given(meaning: Meaning) -> Normalization:
    """Give the form in which the deployment takes an input."""
    if meaning.takes_pixels:
        return _pixels(meaning, meaning.preprocess.net_order)
    return _model(meaning)


def _conversion(
    meaning: Meaning, given: Normalization, wanted: Normalization, by_product: bool = False
) -> Graph:
    """Make the graph that turns one form of an input into another."""
    graph, axis = Graph([x := Blob(meaning.shape)]), meaning.axis
    if given.order != wanted.order and meaning.channels > 1:
        by_matrix = ops.Convolution(Weight(torch.eye(3).flip(0)[:, :, None, None]), None)
        reverse = by_matrix if by_product else ops.Gather(axis, torch.tensor([2, 1, 0]))
        x = graph.add(reverse, x, origin=THE_INPUT)
    given = given.in_order(wanted.order)
    scale = _numbers(wanted.scale) / _numbers(given.scale)
    shift = (_numbers(given.mean) - _numbers(wanted.mean)) * _numbers(wanted.scale)
    shift[shift.abs() < _SAME * _numbers(wanted.scale).abs()] = 0
    if shift.any() or (scale - 1).abs().max() > _SAME:
        x = graph.add(ops.Scale(axis, Weight(scale), Weight(shift)), x, origin=THE_INPUT)
    graph.outputs = [x]
    return graph


def _numbers(values: tuple[float, ...]) -> Tensor:
    return torch.tensor(values, dtype=torch.float64)


def _behind(front: Graph, graph: Graph, position: int) -> None:
    """Feed an input of the graph from the front's output. The front is used up."""
    if front.nodes:
        writer = front.writers()[front.outputs[0]]
        writer.outputs = [graph.inputs[position]]
        graph.nodes, graph.inputs[position] = [*front.nodes, *graph.nodes], front.inputs[0]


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
