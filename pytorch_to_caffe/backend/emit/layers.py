"""The layers of a file. They add what a graph leaves out: in-place writes, sharing, Silence."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator

from torch import Tensor

from ...diagnostics import THE_INPUT, Origin
from ...ir import Blob, Editor, Graph, Layer, Node, Shape, ops, shared_weights
from ...ir.op import Fields, PerSample, Unweighted

InPlace = Callable[[Node, Node], bool]
"""Given a node and the private writer of its first input, tells whether it overwrites that."""


class Silence(PerSample, Unweighted):
    """Reads blobs and gives none, so that Caffe does not take them for outputs."""

    layer, naming_rank = "Silence", 0

    def infer(self, *shapes: Shape) -> list[Shape]:
        return []

    def run(self, *inputs: Tensor) -> list[Tensor]:
        return []


class _WeightSlot(ops.Opaque):
    """A Parameter layer with no stored values. Its top is the memory of its weights."""

    layer, naming_rank = "Parameter", 1

    def fields(self) -> Fields:
        return {"parameter_param": {"shape": {"dim": self.shapes[0]}}}


def file_layers(graph: Graph, shares_weights: bool, in_place: InPlace | None) -> list[Layer]:
    """List the layers that a legal graph is written as. The graph stays as it is."""
    owners = shared_weights(graph) if shares_weights else {}
    overwriting = set(_overwriting(graph, in_place)) if in_place else set()
    layers = []
    for node in graph.nodes:
        if isinstance(node.op, ops.DynamicConvolution):
            layers += _with_written_kernel(node)
        else:
            layers.append(Layer(node, node.inputs, node in overwriting, owners.get(node)))
    return _with_silences(graph, layers)


def stored_bytes(graph: Graph, shares_weights: bool) -> int:
    """Count the bytes of weights that the caffemodel would hold."""
    owners = shared_weights(graph) if shares_weights else {}
    holders = (node for node in graph.nodes if owners.get(node, node) is node)
    return sum(4 * weight.size for node in holders for weight in node.op.weights)


def usual_in_place(node: Node, writer: Node) -> bool:
    """Let an activation overwrite a blob that shares its memory with no other."""
    return node.op.can_run_in_place and writer.op.owns_output


def _overwriting(graph: Graph, in_place: InPlace) -> Iterator[Node]:
    # Tools that fold a BatchNorm find its neighbour by blob name, even across an activation.
    norms = (node for node in graph.nodes if node.op.layer == ops.BatchNorm.layer)
    kept = {*graph.outputs, *(node.inputs[0] for node in norms)}
    editor = Editor(graph)
    for node in editor:
        writer = editor.private_writer_of(node.inputs[0]) if node.inputs else None
        if writer and node.output not in kept and in_place(node, writer):
            yield node


def _with_written_kernel(node: Node) -> list[Layer]:
    """Write a Convolution whose weights each pass overwrites with its second input.

    A Parameter layer's top is its weights, so an in-place Eltwise on that top writes them, and
    the Convolution shares them by name.
    """
    image, kernel = node.inputs
    slot = Node.of(_WeightSlot((kernel.shape,)), [], node.origin)
    write = Node.of(ops.EltwiseSum((0.0, 1.0)), [slot.output, kernel], node.origin)
    return [
        Layer(slot, [], weights_of=slot),
        Layer(write, write.inputs, in_place=True),
        _silence([write.output], node.origin),
        Layer(node, [image], weights_of=slot),
    ]


def _silence(blobs: list[Blob], origin: Origin) -> Layer:
    return Layer(Node.of(Silence(), blobs, origin), blobs)


def _with_silences(graph: Graph, layers: list[Layer]) -> list[Layer]:
    """Add one Silence per call for the blobs that nothing reads."""
    read = {*graph.outputs, *(blob for layer in layers for blob in layer.bottoms)}
    last = {layer.origin: layer for layer in layers}
    unread: defaultdict[Origin, list[Blob]] = defaultdict(list)
    unused = [blob for blob in graph.inputs if blob not in read]
    found = [_silence(unused, THE_INPUT)] if unused else []
    for layer in layers:
        found.append(layer)
        unread[layer.origin] += [blob for blob in layer.tops if blob not in read]
        if last[layer.origin] is layer and unread[layer.origin]:
            found.append(_silence(unread[layer.origin], layer.origin))
    return found
