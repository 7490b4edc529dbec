"""Where ``vai_q_caffe`` rounds, and how it adjusts positions as it writes the deploy files."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

from ...ir import Blob, Graph, Node, ops

ALL_ZERO = 32767  # the position of a tensor of zeros
NEGLIGIBLE = 70  # the position of a weight that is there only to keep the others from being zeros

_COMPUTING = {"Convolution", "Deconvolution", "InnerProduct", "Scale", "Eltwise"}
_COMPUTING |= {"GSTiling", "DeephiResize"}
_SHARING = {"ReLU", "ReLU6", "MAX", "Permute", "Reshape", "Flatten", "Concat"}
_MOST_SHIFT = 16

Readers = Mapping[Blob, list[Node]]


class Adjustment(NamedTuple):
    layer: str
    part: str
    before: int
    after: int


def _kind(node: Node) -> str:
    return node.op.method if isinstance(node.op, ops.Pooling) else node.op.type


def rounded_blobs(net: Graph) -> list[Blob]:
    """Find the blobs behind which the quantizer puts a ``FixedNeuron``, but for the inputs."""
    # It goes by names, so it looks past an in-place Scale to the ReLU behind that.
    return list({blob.name or blob: blob for blob in _ends_of_walks(net)}.values())


def _ends_of_walks(net: Graph) -> Iterator[Blob]:
    readers = net.readers()
    for node in net.nodes:
        kind = _kind(node)
        if kind in ("Concat", "Slice"):
            yield from node.outputs
        elif kind == "AVE" and not _sole_reader(node, readers, "Concat"):
            yield node.output
        elif kind in _COMPUTING and not _feeds_detection_head(node, readers):
            end = _sole_reader(node, readers, "ReLU", "ReLU6") or node
            end = _sole_reader(end, readers, "MAX") or end
            if not _sole_reader(end, readers, "Concat"):
                yield end.output


def _sole_reader(node: Node, readers: Readers, *kinds: str) -> Node | None:
    found = list(dict.fromkeys(readers[node.output]))
    return found[0] if len(found) == 1 and _kind(found[0]) in kinds else None


def _feeds_detection_head(node: Node, readers: Readers) -> bool:
    last = _sole_reader(node, readers, "Permute")
    for kind in ("Flatten", "Concat"):
        last = last and next((r for r in readers[last.output] if _kind(r) == kind), None)
    return last is not None


def deployed_positions(net: Graph, voted: Mapping[Blob, int]) -> dict[Blob, int]:
    """Add the positions of the blobs that are not rounded, and share a neighbour's."""
    positions, count = dict(voted), 0
    sharing = [node for node in net.nodes if _kind(node) in _SHARING]
    while count < len(positions):
        count = len(positions)
        for node in sharing:
            if len(node.inputs) == 1 and node.inputs[0] in positions:
                positions.setdefault(node.output, positions[node.inputs[0]])
            for blob in node.inputs if node.output in positions else ():
                positions.setdefault(blob, positions[node.output])
    return positions


def adjustments(
    net: Graph, positions: dict[Blob, int], weight_positions: Callable[[Node], list[int]]
) -> Iterator[Adjustment]:
    """Find the positions that would need a longer shift than the chip has, and lower them."""
    for node in net.nodes:
        known = all(blob in positions for blob in (*node.inputs, *node.outputs))
        if not (known and isinstance(node.op, ops.Weighted)):
            continue
        given, output = positions[node.inputs[0]], positions[node.output]
        weights, bias, *_ = *weight_positions(node), 0
        cut = given + weights - output
        if cut < 0:
            yield Adjustment(node.name, "output", output, output + cut)
            positions[node.output] = output + cut
        elif cut > _MOST_SHIFT:
            yield Adjustment(node.name, "weights", weights, weights := weights - cut + _MOST_SHIFT)
        shift, least = given + weights - bias, min(0, cut - _MOST_SHIFT)
        if shift < least:
            yield Adjustment(node.name, "bias", bias, bias + shift - least)
        elif shift > _MOST_SHIFT:
            yield Adjustment(node.name, "weights", weights, weights - shift + _MOST_SHIFT)
