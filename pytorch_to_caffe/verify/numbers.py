"""Tells a model that computes numbers from one whose training diverged. NaN matches any NaN."""

from __future__ import annotations

import numpy as np

from ..diagnostics import VerificationError
from ..ir import Plan, ops
from .reference import Reference


class Numbers:
    """Notes which outputs of the model have held a number, and whether any has held a NaN."""

    def __init__(self) -> None:
        self._with_numbers: set[int] = set()
        self._has_nan = False

    def add(self, reference: Reference) -> None:
        for position, values in enumerate(reference.outputs):
            is_nan = np.isnan(values)
            self._has_nan |= bool(is_nan.any())
            if not is_nan.all():
                self._with_numbers.add(position)

    def require(self, plan: Plan) -> None:
        """Raise if an output was only NaN, or if a learnt weight is the cause of a NaN."""
        if not self._has_nan:
            return
        for node in (node for step in plan.steps for node in step.graph.nodes):
            is_learnt = isinstance(node.op, (ops.Weighted, ops.BatchNorm, ops.Scale, ops.Recurrent))
            if is_learnt and any(np.isnan(weight.array).any() for weight in node.op.weights):
                raise VerificationError(
                    f"The model itself gives NaN, because a weight of {node.origin} is NaN. "
                    "Its training has diverged, so load an earlier checkpoint."
                )
        for position, name in enumerate(plan.outputs):
            if position not in self._with_numbers:
                raise VerificationError(
                    f"The model itself gives only NaN in {name!r}, so a match would prove nothing. "
                    "Check its weights, and verify on samples like those that it was trained on."
                )
