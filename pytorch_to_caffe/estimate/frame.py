"""The time of one frame, by step."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from ..diagnostics.wording import counted
from ..ir import Plan
from .cost import total
from .steps import Timed, step_costs


@dataclass(frozen=True)
class StepTime:
    """What one step takes. The times are None on a chip for which none are known."""

    name: str
    macs: int
    """With those of the helper layers."""
    calls: int
    """How often the host starts the chip."""
    transferred: int
    """How many values go to the chip or come back."""
    chip_ms: float | None = None
    host_ms: float | None = None
    """For a net, that of its calls and transfers."""
    host_low_ms: float | None = None
    host_high_ms: float | None = None
    is_measured: bool = False

    @property
    def ms(self) -> float | None:
        return _sum([self.chip_ms, self.host_ms])


@dataclass(frozen=True)
class FrameTime:
    """How long one frame takes, from the input in memory to the outputs."""

    steps: list[StepTime]
    basis: str
    """What the times assume, and how good they are."""
    layers: Mapping[str, float] = field(default_factory=dict)
    """The estimated milliseconds of each layer, on the chip or on the host."""

    @property
    def ms(self) -> float | None:
        return _sum(step.ms for step in self.steps)

    @property
    def chip_ms(self) -> float | None:
        return _sum(step.chip_ms for step in self.steps)

    @property
    def host_ms(self) -> float | None:
        return _sum(step.host_ms for step in self.steps)

    @property
    def host_low_ms(self) -> float | None:
        return _sum(step.host_low_ms for step in self.steps)

    @property
    def host_high_ms(self) -> float | None:
        return _sum(step.host_high_ms for step in self.steps)

    @property
    def is_measured(self) -> bool:
        return all(step.is_measured for step in self.steps)

    def measured(self, steps: Mapping[str, float], nets: Mapping[str, float]) -> FrameTime:
        """Put measurements in place of estimates: of whole steps, or of a net's layers alone."""

        def replaced(step: StepTime) -> StepTime:
            if (ms := steps.get(step.name)) is not None:
                chip, host = (ms, 0.0) if step.calls else (0.0, ms)
                step = replace(step, host_ms=host, host_low_ms=host, host_high_ms=host)
                return replace(step, chip_ms=chip, is_measured=True)
            return replace(step, chip_ms=nets[step.name]) if step.name in nets else step

        found = replace(self, steps=list(map(replaced, self.steps)))
        if found.is_measured:
            return replace(found, basis="Measured.")
        rest = f"The chip's time of {counted(len(nets), 'net')} and that of "
        rest += f"{counted(len(steps), 'whole step')} were measured. For the rest: "
        return replace(found, basis=rest + self.basis) if steps or nets else self

    def to_dict(self) -> dict[str, Any]:
        keys = "ms", "chip_ms", "host_ms", "host_low_ms", "host_high_ms", "is_measured", "basis"
        steps = [asdict(step) | {"ms": step.ms} for step in self.steps]
        return {key: getattr(self, key) for key in keys} | {"message": str(self), "steps": steps}

    def __str__(self) -> str:
        if self.ms is None:
            macs = sum(step.macs for step in self.steps if step.calls)
            calls = counted(sum(step.calls for step in self.steps), "call")
            moved = sum(step.transferred for step in self.steps)
            work = f"{macs:,} MACs on the chip, in {calls}, with {moved:,} values transferred."
            return f"{work} {self.basis}"
        host = f"{self.host_low_ms:.3g} to {self.host_high_ms:.3g}"
        about, host = ("", f"{self.host_ms:.3g}") if self.is_measured else ("About ", host)
        parts = f"{self.chip_ms:.3g} on the chip and {host} on the host"
        return f"{about}{self.ms:.3g} ms a frame: {parts}. {self.basis}"


def frame_time(plan: Plan, target: Timed) -> FrameTime:
    """Estimate a plan's frame time. Without a fitted formula, only count the work."""
    basis, steps, layers = target.speed().basis, [], dict[str, float]()
    if not plan.can_run:
        basis = None
    for step, cost in zip(plan.steps, step_costs(plan, target), strict=True):
        row = StepTime(step.name, step.graph.macs, cost.calls, cost.transferred)
        if basis:
            host, chip = total([cost.handover, *cost.on_host.values()]), sum(cost.on_chip.values())
            row = replace(row, chip_ms=float(chip), host_ms=host.ms)
            row = replace(row, host_low_ms=host.low, host_high_ms=host.high)
            times = {**cost.on_chip, **{node: each.ms for node, each in cost.on_host.items()}}
            layers |= {plan.labels[node]: ms for node, ms in times.items() if node in plan.labels}
        steps.append(row)
    unknown = "chip" if plan.can_run else "net with layers of which only the name is known"
    return FrameTime(steps, basis or f"No times are known for this {unknown}.", layers)


def _sum(values: Iterable[float | None]) -> float | None:
    known = list(values)
    return None if None in known else math.fsum(value or 0 for value in known)
