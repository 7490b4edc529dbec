"""The layers of all steps, as the rows of one report."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from ...ir import Graph
from ...ir.plan import HostStep, Plan
from ...report import Call, LayerRow
from ...report.build import call_of
from ...verify import Verification


def layer_rows(plan: Plan, nets: Mapping[str, Sequence[LayerRow]]) -> list[LayerRow]:
    """Join the nets' rows with the host's. A name that is taken gets its step's name in front."""
    rows: dict[str, LayerRow] = {}
    taken = set(plan.shapes)

    def unique(name: str, step: str, names: Mapping[str, object] | set[str]) -> str:
        while name in names:
            name = f"{step}/{name}"
        return name

    for name in plan.inputs:
        shape = plan.shapes[name]
        call = Call("", "input", "the input", "", 0, "")
        rows[name] = LayerRow(name, "Input", call, [], [], [name], [shape], 0, 0, _bytes(shape))
    for step in plan.steps:
        if isinstance(step, HostStep):
            ends = [*step.graph.inputs, *step.graph.outputs]
            own, blobs = list(_host_rows(step.graph)), {blob.name: blob.name for blob in ends}
        else:
            own = [row for row in nets[step.name] if row.type != "Input"]
            blobs = {port.blob: port.value for port in (*step.inputs, *step.outputs)}
        for row in own:
            for top in (top for top in row.tops if top not in blobs):
                blobs[top] = unique(top, step.name, taken)
                taken.add(blobs[top])
            name = unique(row.name, step.name, rows)
            bottoms, tops = ([blobs[name] for name in names] for names in (row.bottoms, row.tops))
            weights = row.weight_blob and blobs[row.weight_blob]
            rows[name] = replace(
                row, name=name, bottoms=bottoms, tops=tops, weight_blob=weights, step=step.name
            )
    return list(rows.values())


def _host_rows(graph: Graph) -> Iterator[LayerRow]:
    for node in graph.nodes:
        yield LayerRow(
            name=node.name,
            type=type(node.op).__name__,
            origin=call_of(node.origin),
            absorbed=[],
            bottoms=[blob.name for blob in node.inputs],
            tops=[blob.name for blob in node.outputs],
            shapes=[blob.shape for blob in node.outputs],
            parameters=sum(weight.size for weight in node.op.weights),
            macs=node.macs,
            blob_bytes=sum(_bytes(blob.shape) for blob in node.outputs),
            device="cpu",
        )


def _bytes(shape: Sequence[int]) -> int:
    return 4 * math.prod(shape)


def by_row(verification: Verification, rows: Sequence[LayerRow]) -> Verification:
    """Name, in each comparison of a value, the row that writes this value."""
    if not isinstance(verification, Verification):
        return verification  # the report refuses it
    writers = {top: row.name for row in rows for top in row.tops}
    layers = [replace(one, layer=writers.get(one.blob, one.layer)) for one in verification.layers]
    return replace(verification, layers=layers)
