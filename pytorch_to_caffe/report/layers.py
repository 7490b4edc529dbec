"""The layers of a Plan's steps, as the rows of one report."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

from ..diagnostics import THE_INPUT, Origin
from ..diagnostics.paths import portable
from ..ir import Blob, Layer, NetStep, Plan, Shape, Step, Weight
from ..targets import Target
from ..targets.segments import segments
from .rows import Call, LayerRow


def layer_rows(plan: Plan, target: Target) -> list[LayerRow]:
    """Describe the inputs, each net's layers and the host's nodes, under the plan's labels."""
    shapes = dict(plan.shapes)
    if not plan.is_deployment:  # its inputs are the net's own blobs
        shapes |= {port.value: port.shape for port in plan.nets[0].inputs}
    rows = [_input_row(name, shapes[name]) for name in plan.inputs]
    for step in plan.steps:
        own = _rows_of(step, plan, target)
        rows += (replace(row, step=step.name) for row in own) if plan.is_deployment else own
    return rows


def _input_row(name: str, shape: Shape) -> LayerRow:
    size = _bytes([Blob(shape)])
    return LayerRow(name, "Input", _call(THE_INPUT), [], [], [name], [shape], 0, 0, size)


def _rows_of(step: Step, plan: Plan, target: Target) -> Iterator[LayerRow]:
    is_net, labels = isinstance(step, NetStep), plan.labels
    if isinstance(step, NetStep):
        layers, placed = step.layers, segments(step, target)
    else:
        layers, placed = [Layer(node, node.inputs) for node in step.graph.nodes], []
    segment_of = {name: segment for segment in placed for name in segment.layers}
    counted: set[Weight] = set()  # a weight that several layers use counts at the first
    for layer in layers:
        node, owner, segment = layer.node, layer.weights_of, segment_of.get(layer.name)
        stored = sum(array.size for array in node.op.stored_weights())
        repeated = sum(weight.size for weight in node.op.weights if weight in counted)
        counted.update(node.op.weights)
        is_written = owner is not None and owner is not node and not owner.inputs
        yield LayerRow(
            name=labels[node],
            type=layer.type if is_net else type(node.op).__name__,
            origin=_call(layer.origin),
            absorbed=[_call(origin) for origin in node.origins[1:] if origin.is_call],
            bottoms=[labels[blob] for blob in layer.bottoms],
            tops=[labels[blob] for blob in layer.tops],
            shapes=[blob.shape for blob in layer.tops],
            parameters=stored - repeated,
            macs=node.macs,
            blob_bytes=0 if layer.in_place else _bytes(layer.tops),
            device=segment.device if segment else None if is_net else "cpu",
            cpu_reason=segment.reasons.get(layer.name) if segment else None,
            weight_blob=labels[owner.output] if owner and is_written else None,
        )


def _bytes(blobs: Sequence[Blob]) -> int:
    return sum(4 * math.prod(blob.shape) for blob in blobs)


def _call(origin: Origin) -> Call:
    file = portable(origin.file)
    return Call(origin.module, origin.operator, origin.call, file, origin.line, origin.source)
