"""Makes the substitutions that an export may make, and keeps the record of them."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

from torch import Tensor

from ...data.loading import load_samples
from ...data.meaning import Meanings, net_inputs
from ...data.samples import Samples
from ...diagnostics import Origin
from ...frontend.dequantize import DEQUANTIZE
from ...ir import Change, Graph, Plan, Smoothing, Substitution, ops, snapshot_weights
from ...passes.substitute import (
    SMOOTHERS,
    Allowed,
    Smoother,
    drop_fake_quantization,
    find_quantizers,
)
from ...verify.scales import relative_change
from .frontend import Frontend

_MEASURED_SAMPLES = 8


class Substituter:
    """Takes one graph through the substitutions. Call ``apply``, legalize, then call ``record``."""

    def __init__(
        self,
        frontend: Frontend,
        allowed: Allowed,
        calibration: Samples | None,
        preprocess: Meanings,
    ) -> None:
        """``preprocess`` is what the graph itself does to its inputs."""
        self._frontend, self._calibration, self._preprocess = frontend, calibration, preprocess
        self.allowed = allowed
        self._made: list[Substitution] = []
        self._smoothing: Smoothing | None = None
        self.before: Graph | None = None
        """The graph from before ``apply``, if its values may change."""

    def apply(
        self, graph: Graph, inner_only: bool = False, spared: Collection[Origin] = ()
    ) -> None:
        """Change a graph that is not legalized yet.

        With ``inner_only``, what a host would compute at the end of the model stays exact.
        So do the activations of the calls in ``spared``.
        """
        allowed, is_chip = self.allowed, self._frontend.target.is_chip
        quantizers = find_quantizers(graph) if is_chip else []
        if quantizers or allowed.smoother or allowed.rules:
            self.before = graph.clone()
        if quantizers:
            can_run = not any(isinstance(node.op, ops.Opaque) for node in graph.nodes)
            given = self._calibration
            batches = self._inputs(given, "Checking the learnt ranges") if can_run and given else ()
            self._made += drop_fake_quantization(graph, quantizers, batches)
        if self.before and allowed.smoother:
            self._smooth(allowed.smoother, graph, self.before, inner_only, spared)

    def record(self, plan: Plan, converted: Sequence[Substitution]) -> Plan:
        """Note in the plan what conversion, ``apply`` and the nets' lowering rules have changed."""
        made = [*self._made, *(one for net in plan.nets for one in net.substitutions)]
        changes = [Change(DEQUANTIZE, None)] if converted else []
        exact = plan.exact or (self.before if made else None)
        if made and exact:
            snapshot_weights(exact)
            changes.append(Change(", ".join(dict.fromkeys(one.name for one in made)), exact))
        made = [*converted, *made]
        return replace(
            plan,
            exact=exact,
            changes=changes,
            substitutions=made,
            smoothing=self._smoothing,
            warnings=[*plan.warnings, *map(self._warning, dict.fromkeys(one.name for one in made))],
        )

    def _warning(self, name: str) -> str:
        said = f"The substitution {name} was made, so the net's values differ from the model's."
        return f"{said} {self._smoothing}" if name in SMOOTHERS else said

    def _smooth(
        self,
        smoother: Smoother,
        graph: Graph,
        exact: Graph,
        inner_only: bool,
        spared: Collection[Origin],
    ) -> None:
        speed, example = self._frontend.target.speed(), self._frontend.program.example.tensors
        can_run = not any(isinstance(node.op, ops.Opaque) for node in graph.nodes)
        given = self._calibration
        batches = self._inputs(given, "Fitting activations") if can_run and given else ()
        made, terms = smoother.apply(graph, speed, batches, inner_only, spared)
        if made:
            samples = given or load_samples([tuple(example)], example)
            change = self._measure(exact, graph, samples) if can_run else math.nan
            self._made += made
            self._smoothing = smoother.record(len(made), terms, exact.macs, graph.macs, change)

    def _measure(self, before: Graph, after: Graph, samples: Samples) -> float:
        return max(
            relative_change(new.numpy(), old.numpy())
            for inputs in self._inputs(samples.spread(_MEASURED_SAMPLES))
            for new, old in zip(after.run(*inputs), before.run(*inputs), strict=True)
        )

    def _inputs(self, samples: Samples, label: str | None = None) -> Iterator[list[Tensor]]:
        return (net_inputs(batch.inputs, self._preprocess) for batch in samples.batches(label))
