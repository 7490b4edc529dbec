"""Joins the layer graph with what is known about it: placement, timings and verification."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from torch import nn

from ..diagnostics.errors import ExportError
from ..diagnostics.paths import without_paths
from ..estimate import FrameTime, frame_time
from ..ir import Plan
from ..quantize.rows import Agreement, SampleRow, Verdict
from ..quantize.simulation import Simulation
from ..targets import Target
from ..verify import Verification
from .int8 import with_int8, with_learnt_ranges
from .layers import layer_rows
from .modules import module_totals, module_tree
from .report import Report
from .rows import LayerRow, StepRow
from .steps import step_rows
from .timings import as_timings, attribute


@dataclass(frozen=True)
class Inventory:
    """What a report says before anything is measured."""

    layers: list[LayerRow]
    types: Mapping[str, str]
    """The class of each module, by its path."""
    steps: list[StepRow]
    advice: list[str]
    agreement: list[Agreement]
    verdict: Verdict | None = None
    worst_samples: list[SampleRow] = field(default_factory=list)
    frame_time: FrameTime | None = None

    @classmethod
    def of(cls, plan: Plan, target: Target, modules: Mapping[str, nn.Module]) -> Inventory:
        # A scripted module's class says only that it is scripted.
        types = {path: getattr(m, "original_name", type(m).__name__) for path, m in modules.items()}
        steps = step_rows(plan) if plan.is_deployment else []
        time = frame_time(plan, target) if target.is_chip else None
        layers = with_learnt_ranges(layer_rows(plan, target), plan)
        if time:
            layers = [replace(row, estimated_ms=time.layers.get(row.name)) for row in layers]
        return cls(layers, types, steps, plan.advice(), [], frame_time=time)


def report_of(
    plan: Plan,
    inventory: Inventory,
    depth: int | None,
    timings: str | os.PathLike[str] | Mapping[str, float] | None,
    verification: Verification | None,
    simulation: Simulation | None,
) -> Report:
    """Add the measurements to a plan's rows, and sum them up by module."""
    layers, types = inventory.layers, inventory.types
    if depth is not None and (not isinstance(depth, int) or depth < 0):
        raise ExportError(f"The depth must be an integer from 0 up, not {depth!r}.")
    if simulation is not None:
        layers = with_int8(layers, plan, simulation)
    if verification is not None:
        layers = _verified(layers, verification)
        verification = replace(verification, warnings=without_paths(verification.warnings))
    unmatched: dict[str, float] = {}
    notes: list[str] = []
    timings_file, time = None, inventory.frame_time
    if timings is not None:
        measured = as_timings(timings)
        by_step = {
            step.name: measured[step.name] for step in inventory.steps if step.name in measured
        }
        rest = {name: ms for name, ms in measured.items() if name not in by_step}
        layers, unmatched = attribute(rest, layers)
        time = time and time.measured(by_step, _net_times(plan, layers))
        timings_file = measured.path
        notes = measured.notes + (_untimed_note(layers) if rest else [])
    return Report(
        name=plan.name,
        target=plan.target,
        layers=layers,
        modules=module_tree(types, layers),
        depth=depth,
        totals=module_totals(types, layers, depth),
        unmatched=unmatched,
        verification=verification,
        notes=without_paths(notes),
        timings_file=timings_file,
        steps=inventory.steps,
        advice=inventory.advice,
        warnings=without_paths([*plan.warnings, *(simulation.warnings if simulation else ())]),
        frame_time=time,
        agreement=simulation.agreement if simulation else inventory.agreement,
        verdict=simulation.verdict if simulation else inventory.verdict,
        worst_samples=simulation.worst if simulation else inventory.worst_samples,
    )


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


def _net_times(plan: Plan, layers: list[LayerRow]) -> dict[str, float]:
    """Add up the measured layers of each net. A profile counts only if it has most of the work."""
    found = {}
    for net in plan.nets:
        own = [layer for layer in layers if layer.step == net.name or not plan.is_deployment]
        timed = [layer for layer in own if layer.time_ms is not None]
        if timed and 2 * sum(x.macs for x in timed) >= sum(x.macs for x in own):
            found[net.name] = sum(x.time_ms or 0 for x in timed)
    return found


def _untimed_note(layers: list[LayerRow]) -> list[str]:
    working = [layer for layer in layers if layer.type != "Input"]
    count = sum(layer.time_ms is None for layer in working)
    return [f"The timings leave out {count} of the {len(working)} layers."] if count else []
