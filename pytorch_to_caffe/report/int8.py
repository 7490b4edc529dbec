"""The report's figures for INT8: a simulation's, and the ranges that the model has learnt."""

from __future__ import annotations

from dataclasses import replace

from ..ir import Plan
from ..quantize.rows import Int8Row
from ..quantize.simulation import Simulation
from .rows import LayerRow


def with_learnt_ranges(layers: list[LayerRow], plan: Plan) -> list[LayerRow]:
    learnt = {}
    for net in plan.nets:
        named = [(plan.labels[blob], blob) for blob in net.graph.inputs]
        named += [(plan.labels[node], node.outputs[0]) for node in net.graph.nodes]
        for label, blob in named:
            if blob.symbol is not None and (span := net.graph.learnt_ranges.get(blob.symbol)):
                learnt[label] = Int8Row(learnt_low=span[0], learnt_high=span[1])
    return [replace(layer, int8=learnt.get(layer.name)) for layer in layers]


def with_int8(layers: list[LayerRow], plan: Plan, simulation: Simulation) -> list[LayerRow]:
    """Add a simulation's figures. The rounding of a net's input counts where it was written."""
    writers = {top: layer.name for layer in layers for top in layer.tops}
    found: dict[str, Int8Row] = {}
    for net in plan.nets:
        rows = simulation._rows_of(net.graph)
        named = [(writers[port.value], port.blob) for port in net.inputs]
        for label, name in [*named, *((plan.labels[n], n.name) for n in net.graph.nodes)]:
            if (row := rows.get(name)) and (earlier := found.get(label)):
                found[label] = replace(earlier, blame=(earlier.blame or 0) + (row.blame or 0))
            elif row:
                found[label] = row
    return [_with_row(layer, found.get(layer.name)) for layer in layers]


def _with_row(layer: LayerRow, row: Int8Row | None) -> LayerRow:
    if row and (known := layer.int8):
        row = replace(row, learnt_low=known.learnt_low, learnt_high=known.learnt_high)
    return replace(layer, int8=row or layer.int8)
