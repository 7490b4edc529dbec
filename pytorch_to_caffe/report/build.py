"""Joins the layer graph with what is known about it: placement, timings and verification."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace

from torch import nn

from ..diagnostics.errors import ExportError
from ..diagnostics.origin import THE_INPUT, Origin
from ..ir.graph import Graph, Layer
from ..targets import Segment
from ..verify import Verification
from . import costs
from .modules import module_totals, module_tree
from .report import Report
from .rows import Call, LayerRow
from .timings import as_timings, attribute


def build_report(
    name: str,
    target: str,
    graph: Graph,
    modules: Mapping[str, nn.Module],
    segments: Sequence[Segment],
    *,
    depth: int | None = None,
    timings: str | os.PathLike[str] | Mapping[str, float] | None = None,
    verification: Verification | None = None,
) -> Report:
    if depth is not None and (not isinstance(depth, int) or depth < 0):
        raise ExportError(f"The depth must be a whole number from 0 up, not {depth!r}.")
    layers = _placed(_layer_rows(graph), segments)
    if verification is not None:
        layers = _verified(layers, verification)
    unmatched: dict[str, float] = {}
    notes: list[str] = []
    if timings is not None:
        measured = as_timings(timings)
        layers, unmatched = attribute(measured, layers)
        notes = measured.notes + _untimed_note(layers)
    # A scripted module's class says only that it is scripted.
    types = {path: getattr(m, "original_name", type(m).__name__) for path, m in modules.items()}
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
    )


def _layer_rows(graph: Graph) -> list[LayerRow]:
    inputs = [Layer("Input", [], [blob], THE_INPUT, name=blob.name) for blob in graph.inputs]
    layers = inputs + graph.layers
    return [
        LayerRow(
            name=layer.name,
            type=layer.type,
            origin=_call(layer.origin),
            absorbed=[_call(origin) for origin in layer.origins[1:] if origin.is_call],
            bottoms=[blob.name for blob in layer.bottoms],
            tops=[blob.name for blob in layer.tops],
            shapes=[blob.shape for blob in layer.tops],
            parameters=parameters,
            macs=costs.macs(layer),
            blob_bytes=costs.blob_bytes(layer),
        )
        for layer, parameters in zip(layers, costs.parameter_counts(layers), strict=True)
    ]


def _call(origin: Origin) -> Call:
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
