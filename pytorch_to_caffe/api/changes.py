"""Makes the substitutions that an export may make, and keeps the record of them."""

from __future__ import annotations

import functools
import math
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from torch import Tensor

from ..data.loading import load_samples
from ..data.samples import Samples
from ..diagnostics import Origin, as_list
from ..frontend.capture import Program
from ..frontend.dequantize import DEQUANTIZE
from ..ir import Change, Graph, Substitution, ops, snapshot_weights
from ..passes.substitute import (
    SMOOTH_AS_RELUS,
    Allowed,
    drop_fake_quantization,
    smooth_as_relus,
)
from ..targets import Target
from ..targets.substitutions import all_substitutions
from ..verify.scales import relative_change
from .options import Options

_MEASURED_SAMPLES = 8


class Smoothing(NamedTuple):
    """What ``smooth_as_relus`` did to a model."""

    activations: int
    terms: int
    macs_before: int
    macs_after: int
    change: float
    """How far the outputs moved, as noise to signal, on calibration data or on the example."""

    def __str__(self) -> str:
        cost = f", for {self.macs_after / self.macs_before:.2f} times the MACs"
        return (
            f"{self.activations} activation{'s' * (self.activations != 1)} became sums of "
            f"{self.terms} ReLUs{cost if self.macs_before else ''}. "
            f"The outputs moved by {self.change:.2g} of their size."
        )


class Substituter:
    """Takes one graph through the substitutions. Call ``apply``, legalize, then call ``finish``."""

    def __init__(self, program: Program, target: Target, options: Options) -> None:
        names = as_list(options.substitute)
        self.allowed = Allowed.parse(names, all_substitutions(target) if names else [])
        self.substitutions: list[Substitution] = []
        self.changes: list[Change] = []
        self.smoothing: Smoothing | None = None
        self.exact: Graph | None = None
        """The graph from before ``apply``, if any of its values were changed."""
        self._program, self._target, self._options = program, target, options

    def apply(
        self,
        graph: Graph,
        made: Sequence[Substitution],
        inner_only: bool = False,
        spared: Collection[Origin] = (),
    ) -> None:
        """Change a graph that is not legalized yet. ``made`` are the changes of its conversion.

        With ``inner_only``, what a host would compute at the end of the model stays exact.
        So do the activations of the calls in ``spared``.
        """
        self.substitutions += made
        self.changes += [Change(DEQUANTIZE, None)] if made else []
        drops = self._target.is_chip and any(
            isinstance(n.op, ops.FakeQuantize) for n in graph.nodes
        )
        if drops or self.allowed.relu_terms or self.allowed.rules:
            self.exact = graph.clone()
        if drops:
            self.substitutions += drop_fake_quantization(graph)
        if self.exact and self.allowed.relu_terms:
            self._smooth(graph, self.exact, inner_only, spared)

    def finish(self, made: Sequence[Substitution]) -> None:
        """Add what the lowering rules changed, and copy the weights that verification will need."""
        self.substitutions += made
        names = dict.fromkeys(s.name for s in self.substitutions if s.name != DEQUANTIZE)
        self.exact = self.exact if names else None
        if self.exact:
            snapshot_weights(self.exact)
            self.changes.append(Change(", ".join(names), self.exact))

    @property
    def warnings(self) -> Iterator[str]:
        for name in dict.fromkeys(substitution.name for substitution in self.substitutions):
            detail = f" {self.smoothing}" if name == SMOOTH_AS_RELUS else ""
            yield (
                f"The substitution {name} was made, so the net's values differ from the model's."
                + detail
            )

    def _smooth(
        self, graph: Graph, exact: Graph, inner_only: bool, spared: Collection[Origin]
    ) -> None:
        terms, can_run = (
            self.allowed.relu_terms,
            not any(isinstance(n.op, ops.Opaque) for n in graph.nodes),
        )
        calibrated = can_run and self._options.calibration is not None
        batches = self._net_inputs(self._samples, "Fitting ReLUs") if calibrated else ()
        if made := smooth_as_relus(graph, terms, batches, inner_only, spared):
            change = self._measure(exact, graph) if can_run else math.nan
            self.substitutions += made
            self.smoothing = Smoothing(len(made), terms, exact.macs, graph.macs, change)

    def _measure(self, before: Graph, after: Graph) -> float:
        return max(
            relative_change(new.numpy(), old.numpy())
            for inputs in self._net_inputs(self._samples.spread(_MEASURED_SAMPLES))
            for new, old in zip(after.run(*inputs), before.run(*inputs), strict=True)
        )

    @functools.cached_property
    def _samples(self) -> Samples:
        example, given = self._program.example.tensors, self._options.calibration
        data = [tuple(example)] if given is None else given
        return load_samples(data, example, self._options.preprocess)

    def _net_inputs(self, samples: Samples, label: str | None = None) -> Iterator[list[Tensor]]:
        preprocess = self._options.preprocess
        for (first, *others), _ in samples.batches(label):
            yield [preprocess.pixels_for(first) if preprocess else first, *others]
