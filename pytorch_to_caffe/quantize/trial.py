"""Decides which quantised nets a simulation runs, and which samples may test them."""

from __future__ import annotations

from dataclasses import replace

from ..data.samples import Samples
from ..diagnostics import THE_MODEL, ExportError, Message, Setting
from ..ir import Plan
from .calibration import prepared, quantized
from .feeding import HELD_OUT, MOST_ROWS, calibrating, inputs_for, needs_samples
from .measures import output_noise
from .rounded import RoundedNet
from .scheme import Scheme, Simulator, scheme_for
from .vendor import VendorNet

Int8Net = RoundedNet | VendorNet


class Trial:
    """A plan in INT8: by its own table, unless it has none or other calibration data is given."""

    def __init__(
        self, plan: Plan, arithmetic: Scheme | Simulator, most: int, data: Samples | None
    ) -> None:
        """``most`` is how many samples a deployment's folder gives the vendor's tool."""
        self.fed = plan
        """The plan that says how samples are grouped into batches."""
        if isinstance(arithmetic, Scheme):
            arithmetic = scheme_for(plan, arithmetic)
        else:  # a vendor's simulator takes only the example's shapes
            self.fed = replace(plan, batch_fixed_by=THE_MODEL)
        self._plan, self._arithmetic, self._most = plan, arithmetic, most
        self._data = data or plan.calibration
        self.net: Int8Net
        if data is None and plan.grids and isinstance(arithmetic, Scheme):
            self.net = RoundedNet(plan, arithmetic)
            self.calibrated_on, self._holds_out = plan.grids.calibrated_on, plan.grids.holds_out
        elif self._data:
            chosen, self._holds_out = calibrating(plan, self._data, most)
            self.net, self.calibrated_on = self._calibrated(chosen, "Calibrating"), chosen.rows
        else:
            raise needs_samples("Simulating INT8")
        self.data_warnings = self._data.warnings if self._data else []
        self.warnings = self.net.warnings() if isinstance(self.net, RoundedNet) else []

    def held_out(self) -> tuple[Int8Net, Samples]:
        """Give a part of the calibration data to test on, and the net to test."""
        if not self._data:
            reason = "A saved folder holds no samples to test INT8 on. Give some as "
            raise ExportError(Message(reason, Setting("samples", ...), "."))
        if len(self._data.singles()) < 2:
            self.warnings.append("One sample both calibrates and tests, so the figures say little.")
            return self.net, self._data
        rest, held_out = self._data.split(HELD_OUT)
        if self._holds_out:
            return self.net, held_out
        # The net has seen them, so it may flatter. But one that has not would hide the harm that
        # an odd sample among them does to the real grids.
        blind = self._calibrated(rest, "Calibrating without the held-out samples")
        return max(blind, self.net, key=lambda net: self._noise(net, held_out)), held_out

    def _calibrated(self, samples: Samples, label: str) -> Int8Net:
        plan, arithmetic = self._plan, self._arithmetic
        if isinstance(arithmetic, Simulator):
            return VendorNet(plan, arithmetic, lambda: inputs_for(self.fed, samples, label))
        plan = quantized(prepared(plan, arithmetic), arithmetic, samples, self._most, label)
        return RoundedNet(plan, arithmetic)

    def _noise(self, net: Int8Net, samples: Samples) -> float:
        reference = self._plan.exact or self._plan.joined()
        batches = inputs_for(self.fed, samples, None, MOST_ROWS)
        return output_noise((net.run(*inputs), reference.run(*inputs)) for inputs in batches)
