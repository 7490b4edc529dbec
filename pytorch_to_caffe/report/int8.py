"""The report's figures for INT8: a simulation's, and the ranges that the model has learnt."""

from __future__ import annotations

from dataclasses import replace

from ..diagnostics.errors import ExportError
from ..ir import Graph
from ..quantize.rows import Int8Row
from ..quantize.simulation import Simulation


def int8_rows(graph: Graph, simulation: Simulation | None) -> dict[str, Int8Row]:
    """Give the figures of each layer that has any, by its name."""
    if simulation is not None and not isinstance(simulation, Simulation):
        raise ExportError(
            f"simulation takes what simulate_int8() returns, not {type(simulation).__name__}."
        )
    rows = simulation._rows_of(graph) if simulation else {}
    written = [(node.name, blob) for node in graph.nodes for blob in node.outputs[:1]]
    for name, blob in [*((blob.name, blob) for blob in graph.inputs), *written]:
        if blob.symbol is not None and (learnt := graph.learnt_ranges.get(blob.symbol)):
            row = rows.get(name, Int8Row())
            rows[name] = replace(row, learnt_low=learnt[0], learnt_high=learnt[1])
    return rows
