"""Joins the layer graph with what is known about it: placement, timings and verification."""

from __future__ import annotations

import math
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from torch import nn

from ..backend.emit import Emitted
from ..diagnostics.errors import ExportError
from ..diagnostics.origin import THE_INPUT, Origin
from ..ir import Blob, Weight
from ..quantize.simulation import Simulation
from ..targets.segments import Segment
from ..verify import Verification
from .int8 import int8_rows
from .modules import module_totals, module_tree
from .report import Report
from .rows import Call, LayerRow
from .timings import as_timings, attribute


def build_report(
    name: str,
    target: str,
    emitted: Emitted,
    modules: Mapping[str, nn.Module],
    segments: Sequence[Segment],
    *,
    depth: int | None = None,
    timings: str | os.PathLike[str] | Mapping[str, float] | None = None,
    verification: Verification | None = None,
    simulation: Simulation | None = None,
) -> Report:
    layers, types = placed_rows(emitted, segments, simulation), module_types(modules)
    agreement = simulation.agreement if simulation else []
    return report_of(name, target, types, layers, depth, timings, verification, agreement=agreement)


def placed_rows(
    emitted: Emitted, segments: Sequence[Segment], simulation: Simulation | None = None
) -> list[LayerRow]:
    """Describe each layer of one net."""
    int8 = int8_rows(emitted.graph, simulation)
    layers = [replace(row, int8=int8.get(row.name)) for row in _layer_rows(emitted)]
    return _placed(layers, segments)


def module_types(modules: Mapping[str, nn.Module]) -> dict[str, str]:
    # A scripted module's class says only that it is scripted.
    return {path: getattr(m, "original_name", type(m).__name__) for path, m in modules.items()}


def report_of(
    name: str,
    target: str,
    types: Mapping[str, str],
    layers: list[LayerRow],
    depth: int | None,
    timings: str | os.PathLike[str] | Mapping[str, float] | None,
    verification: Verification | None,
    **fields: Any,
) -> Report:
    """Add the measurements to these rows, and sum them up by module."""
    if depth is not None and (not isinstance(depth, int) or depth < 0):
        raise ExportError(f"The depth must be an integer from 0 up, not {depth!r}.")
    if verification is not None:
        layers = _verified(layers, verification)
    unmatched: dict[str, float] = {}
    notes: list[str] = []
    timings_file = None
    if timings is not None:
        measured = as_timings(timings)
        layers, unmatched = attribute(measured, layers)
        timings_file = measured.path
        notes = measured.notes + _untimed_note(layers)
    return Report(
        name=name,
        target=target,
        layers=layers,
        modules=module_tree(types, layers),
        depth=depth,
        totals=module_totals(types, layers, depth),
        unmatched=unmatched,
        verification=verification,
        notes=notes,
        timings_file=timings_file,
        **fields,
    )


def _layer_rows(emitted: Emitted) -> Iterator[LayerRow]:
    for blob in emitted.graph.inputs:
        name, size = blob.name, _bytes([blob])
        yield LayerRow(name, "Input", call_of(THE_INPUT), [], [], [name], [blob.shape], 0, 0, size)
    counted: set[Weight] = set()  # a weight that several layers use counts at the first
    for layer in emitted.layers:
        node, owner = layer.node, layer.weights_of
        stored = sum(array.size for array in node.op.stored_weights())
        repeated = sum(weight.size for weight in node.op.weights if weight in counted)
        counted.update(node.op.weights)
        is_written = owner is not None and owner is not node and not owner.inputs
        yield LayerRow(
            name=layer.name,
            type=layer.type,
            origin=call_of(layer.origin),
            absorbed=[call_of(origin) for origin in node.origins[1:] if origin.is_call],
            bottoms=[blob.name for blob in layer.bottoms],
            tops=[blob.name for blob in layer.tops],
            shapes=[blob.shape for blob in layer.tops],
            parameters=stored - repeated,
            macs=node.macs,
            blob_bytes=0 if layer.in_place else _bytes(layer.tops),
            weight_blob=owner.output.name if owner and is_written else None,
        )


def _bytes(blobs: Sequence[Blob]) -> int:
    return sum(4 * math.prod(blob.shape) for blob in blobs)


def call_of(origin: Origin) -> Call:
    return Call(
        origin.module, origin.operator, origin.call, origin.file, origin.line, origin.source
    )


def _placed(layers: list[LayerRow], segments: Sequence[Segment]) -> list[LayerRow]:
    rows = {layer.name: layer for layer in layers}
    for segment in segments:
        for name in segment.layers:
            reason = segment.reasons.get(name)
            rows[name] = replace(rows[name], device=segment.device, cpu_reason=reason)
    return list(rows.values())


def _verified(layers: list[LayerRow], verification: Verification) -> list[LayerRow]:
    if not isinstance(verification, Verification):
        raise ExportError(
            f"verification takes what verify() returns, not {type(verification).__name__}."
        )
    rows = {layer.name: layer for layer in layers}
    # Of a layer's several tops the worst comes last, and stays.
    for found in sorted(verification.layers, key=lambda comparison: comparison.error):
        if found.layer not in rows:
            raise ExportError(
                f"The verification is of another export: this one has no layer {found.layer!r}."
            )
        rows[found.layer] = replace(
            rows[found.layer],
            error=found.error,
            cosine=found.cosine,
            low=found.low,
            high=found.high,
        )
    return list(rows.values())


def _untimed_note(layers: list[LayerRow]) -> list[str]:
    working = [layer for layer in layers if layer.type != "Input"]
    count = sum(layer.time_ms is None for layer in working)
    return [f"The timings leave out {count} of the {len(working)} layers."] if count else []
