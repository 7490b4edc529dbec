"""What each step costs, as rows and as text."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence

from ..ir import NetStep, Plan
from .rows import StepRow

_MOST_LINES = 12


def step_rows(plan: Plan) -> list[StepRow]:
    """Count bytes in float32, and MACs without those of a target's helper layers."""
    rows = []
    for step in plan.steps:
        sizes = _bytes(plan, step.reads), _bytes(plan, step.writes)
        if isinstance(step, NetStep):
            rows.append(StepRow(step.name, "chip", (step.source or step.graph).macs, *sizes))
        else:
            rows.append(StepRow(step.name, "host", step.graph.macs, *sizes, list(step.reasons)))
    return rows


def chip_share(steps: Sequence[StepRow]) -> float:
    """Give the share of the MACs that the chip does."""
    nets = [step for step in steps if step.device == "chip"]
    total = sum(step.macs for step in steps)
    return sum(step.macs for step in nets) / total if total else float(bool(nets))


def headline(steps: Sequence[StepRow]) -> str:
    nets = sum(step.device == "chip" for step in steps)
    hosts, share = len(steps) - nets, math.floor(1000 * chip_share(steps)) / 10
    counts = f"{nets} net{'s' * (nets != 1)} and {hosts} host step{'s' * (hosts != 1)}"
    return f"{counts}, with {share:g}% of the MACs on the chip"


def step_lines(steps: Sequence[StepRow]) -> Iterator[str]:
    """Describe the first steps and the last, each with its first reason."""
    left_out = len(steps) - _MOST_LINES
    for position, step in enumerate(steps):
        if left_out > 1 and _MOST_LINES - 2 <= position < len(steps) - 2:
            if position == _MOST_LINES - 2:
                yield f"... {left_out} more steps, which the report lists"
            continue
        handed = f"{step.input_bytes:,} bytes in, {step.output_bytes:,} out"
        why = f". {step.reasons[0]}" if step.reasons else ""
        yield f"{step.name} ({step.device}): {step.macs:,} MACs, {handed}{why}"


def _bytes(plan: Plan, values: Iterable[str]) -> int:
    return sum(4 * math.prod(plan.shapes[value]) for value in values)
