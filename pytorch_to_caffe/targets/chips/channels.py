"""Cuts and shuffles of channels, without the convolutions that would copy them.

Each channel is followed back to the node that computed it. A convolution whose readers want
different channels is split among them, and one that reads shuffled channels reorders its weights.
"""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import torch

from ...ir import Blob, Graph, Node, Op, Weight, drop_dead_nodes, ops
from ...ir.op import Elementwise

Channel = tuple[Blob, int]
Piece = tuple[Blob, tuple[int, ...]]
"""Some channels of one blob."""


def route_channels(graph: Graph) -> None:
    """Replace picks of channels, in a graph of feature maps, by as few copies as possible."""
    if any(map(_picks_channels, graph.nodes)):
        _Router(graph).run()
        drop_dead_nodes(graph)


def _picks_channels(node: Node) -> bool:
    op = node.op
    picks = isinstance(op, (ops.Slice, ops.Narrow, ops.Gather)) and op.axis == 1
    return picks and not node.inputs[0].infinite


def _pieces(channels: Sequence[Channel], any_order: bool) -> list[Piece]:
    """Group channels by their blob: in their own order if that takes no more pieces."""
    runs = [(b, tuple(n for _, n in run)) for b, run in itertools.groupby(channels, lambda c: c[0])]
    if not any_order and len(runs) == len({blob for blob, _ in runs}):
        return runs
    numbers: defaultdict[Blob, set[int]] = defaultdict(set)
    for blob, run in runs:
        numbers[blob].update(run)
    return [(blob, tuple(sorted(found))) for blob, found in numbers.items()]


def _takes_any_order(node: Node) -> bool:
    return isinstance(node.op, ops.Convolution) and node.op.window.groups == 1


class _Router:
    def __init__(self, graph: Graph) -> None:
        self._graph, self._readers, self._writers = graph, graph.readers(), graph.writers()
        self._routed: dict[Node, None] = {}
        """The nodes that only pass channels on to be picked."""
        for node in reversed(graph.nodes):
            joins = isinstance(node.op, ops.Concat) and node.op.axis == 1
            read = joins and any(reader in self._routed for reader in self._readers[node.output])
            if _picks_channels(node) or (read and not node.output.infinite):
                self._routed[node] = None
        self._channels: dict[Blob, list[Channel]] = {}
        for node in reversed(self._routed):
            given = [channel for blob in node.inputs for channel in self._channels_of(blob)]
            numbers = torch.arange(len(given))[None]
            parts = [numbers] if isinstance(node.op, ops.Concat) else node.op.outputs(numbers)
            for blob, part in zip(node.outputs, parts, strict=True):
                self._channels[blob] = [given[number] for number in part[0].tolist()]
        self._wanted: defaultdict[Blob, dict[tuple[int, ...], Node]] = defaultdict(dict)
        """For each blob, the pieces that are read, and the node that first picks each."""
        self._made: dict[Piece, Blob] = {}
        self._nodes: list[Node] = []

    def run(self) -> None:
        graph = self._graph
        kept = [node for node in graph.nodes if node not in self._routed]
        reads = [(blob, _takes_any_order(node)) for node in kept for blob in node.inputs]
        for blob, any_order in [*reads, *((blob, False) for blob in graph.outputs)]:
            if blob in self._channels:
                for source, numbers in _pieces(self._channels[blob], any_order):
                    self._wanted[source].setdefault(numbers, self._writers[blob])
        for node in kept:
            if node.inputs and node.inputs[0] in self._channels and _takes_any_order(node):
                self._reorder_weights(node)
            node.inputs = list(map(self._in_order, node.inputs))
            self._nodes.append(node)
            for blob in node.outputs:
                if blob in self._wanted:
                    self._split_writers(blob)
        graph.outputs = list(map(self._in_order, graph.outputs))
        graph.nodes = self._nodes
        writers = graph.writers()
        for node in self._routed:  # so that their modules stay in the name map
            source, _ = self._channels[node.outputs[0]][-1]
            pieces = (self._made.get((source, numbers)) for numbers in self._wanted[source])
            if heir := next((writers[blob] for blob in pieces if blob in writers), None):
                heir.absorbed += node.origins

    def _channels_of(self, blob: Blob) -> list[Channel]:
        return self._channels.get(blob) or [(blob, n) for n in range(blob.shape[1])]

    def _add(self, op: Op, inputs: Sequence[Blob], like: Node) -> Node:
        self._nodes.append(replace(Node.of(op, inputs, like.origin), absorbed=like.absorbed[:]))
        return self._nodes[-1]

    def _split_writers(self, blob: Blob) -> None:
        """Compute each wanted piece by a convolution of its own, if that adds no work."""
        wanted, chain = self._wanted[blob], [self._writers[blob]]
        others = [reader for reader in self._readers[blob] if reader not in self._routed]
        if others or blob in self._graph.outputs or sum(map(len, wanted)) > blob.shape[1]:
            return
        while _is_per_channel(chain[0].op):
            source = chain[0].inputs[0]
            private = len(self._readers[source]) == 1 and source not in self._graph.outputs
            if not private or source not in self._writers:
                return
            chain.insert(0, self._writers[source])
        if not _takes_any_order(chain[0]):
            return
        for numbers in wanted:
            if numbers != tuple(range(blob.shape[1])):
                piece, picks = chain[0].inputs[0], list(numbers)
                for node in chain:
                    piece = self._add(_for_channels(node.op, picks), [piece], node).output
                self._made[blob, numbers] = piece

    def _piece(self, blob: Blob, numbers: tuple[int, ...]) -> Blob:
        wanted, every = self._wanted[blob], tuple(range(blob.shape[1]))
        if (blob, numbers) not in self._made and numbers != every:
            parts = sorted(part for part in wanted if part != every)
            if sum(parts, ()) == every:
                node = self._add(ops.Slice(1, tuple(map(len, parts))), [blob], wanted[numbers])
            else:
                parts = [numbers]
                node = self._add(ops.Gather(1, torch.tensor(numbers)), [blob], wanted[numbers])
            self._made.update(zip(((blob, part) for part in parts), node.outputs, strict=True))
        return self._made.get((blob, numbers), blob)

    def _joined(self, blob: Blob, any_order: bool) -> tuple[Blob, list[int]]:
        """Gather a blob's channels into one, and give the place of each in it."""
        channels = self._channels[blob]
        pieces = _pieces(channels, any_order)
        parts = [self._piece(*piece) for piece in pieces]
        if len(parts) > 1:
            parts = self._add(ops.Concat(1), parts, self._writers[blob]).outputs
        held = [(source, number) for source, numbers in pieces for number in numbers]
        places = {channel: place for place, channel in enumerate(held)}
        if held == channels:
            return parts[0], list(range(len(held)))
        return parts[0], [places[channel] for channel in channels]

    def _in_order(self, blob: Blob) -> Blob:
        if blob in self._channels and (blob, ()) not in self._made:
            joined, places = self._joined(blob, any_order=False)
            if places != list(range(joined.shape[1])):
                pick = ops.Gather(1, torch.tensor(places))
                joined = self._add(pick, [joined], self._writers[blob]).output
            joined.symbol = blob.symbol if joined.symbol is None else joined.symbol
            self._made[blob, ()] = joined
        return self._made.get((blob, ()), blob)

    def _reorder_weights(self, node: Node) -> None:
        assert isinstance(node.op, ops.Convolution)
        joined, places = self._joined(node.inputs[0], any_order=True)
        node.inputs = [joined]
        if places != list(range(joined.shape[1])):
            old = node.op.weight.tensor
            new = old.new_zeros(len(old), joined.shape[1], *old.shape[2:])
            node.op = replace(node.op, weight=Weight(new.index_add_(1, torch.tensor(places), old)))


def _is_per_channel(op: Op) -> bool:
    with_weights = isinstance(op, (ops.Scale, ops.Bias, ops.BatchNorm, ops.PReLU))
    return with_weights or (isinstance(op, Elementwise) and not op.weights)


def _for_channels(op: Op, picks: list[int]) -> Op:
    return op.map_weights(lambda weight: Weight(weight.tensor[picks]) if weight.ndim else weight)
