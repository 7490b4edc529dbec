"""Tunes a pipeline's nets, and keeps the result only if held-out samples show that it is better."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from ..data.samples import Samples
from ..ir import Change, Graph, Node, snapshot_weights
from .feeding import HELD_OUT, MOST_ROWS, Feeder, real_rows
from .layerwise import Fitter
from .measures import decibels, json_number, output_noise
from .pipeline import Pipeline
from .precision import propose
from .rounded import RoundedNet
from .scheme import Scheme

_MOST_CHECKED = 50  # rows
_FEW_BATCHES, _CLEAR_GAIN_DB = 10, 6.0


@dataclass(frozen=True, repr=False, eq=False)
class Tuning:
    """What tuning did. The figures compare INT8 with the float model, on held-out samples."""

    applied: bool
    """False if the tuned weights did no better, so that the net was left as it was."""
    untuned_db: float
    tuned_db: float
    fitted_on: int
    checked_on: int
    caveat: str | None
    before: dict[str, Graph] = field(default_factory=dict)
    """The graph of each net that changed, as it was, by the name of its step."""
    _proposed: Sequence[Node] = ()

    @property
    def high_precision(self) -> list[str]:
        """The fewest layers to mark as 16-bit, on a chip that has such layers."""
        return [node.name for node in self._proposed]

    @property
    def changes(self) -> list[Change]:
        return [Change("tune_int8", graph) for graph in self.before.values()]

    @property
    def warnings(self) -> list[str]:
        if self.applied:
            return ["The net was tuned for INT8, so its float values differ from the model's."]
        return [
            f"Tuning did no better on held-out samples ({self.tuned_db:.1f} dB against "
            f"{self.untuned_db:.1f} dB), so the weights are untuned. More samples may help."
        ]

    def to_dict(self) -> dict[str, Any]:
        return {
            "applied": self.applied,
            "untuned_db": json_number(self.untuned_db),
            "tuned_db": json_number(self.tuned_db),
            "fitted_on": self.fitted_on,
            "checked_on": self.checked_on,
            "is_estimate": self.caveat is not None,
            "high_precision": self.high_precision,
        }

    def __repr__(self) -> str:
        lines = [
            f"Tuned for INT8 on {self.fitted_on} samples. On {self.checked_on} others, the signal "
            f"to noise is {self.untuned_db:.1f} dB untuned and {self.tuned_db:.1f} dB tuned.",
            None if self.applied else "The untuned weights were kept.",
            self._proposed and f"Mark as 16-bit: {', '.join(self.high_precision)}",
            self.caveat,
        ]
        return "\n".join(line for line in lines if isinstance(line, str))


def tune(
    pipeline: Pipeline, scheme: Scheme, samples: Samples, feeder: Feeder, exact: Graph | None
) -> Tuning:
    """Change the nets' graphs in place. ``exact`` is the model's graph, if that differs."""
    for net in pipeline.nets:
        snapshot_weights(net.graph)
    tuned = pipeline.clone()
    for net in tuned.nets:
        scheme.prepare(net.graph)
    fitter = Fitter(tuned, scheme, exact)
    fit, held_out = samples.split(HELD_OUT)
    example_rows = (pipeline.shapes[pipeline.inputs[0]] or (1,))[0]
    fit = _at_most(fit, fitter.most_batches * example_rows)
    held_out = _at_most(held_out, _MOST_CHECKED)
    batches = list(feeder.inputs(fit, "Reading samples", MOST_ROWS))
    fitter.fit(batches)

    checks = list(feeder.batches(held_out, None, MOST_ROWS))
    reference = exact or pipeline.joined()
    wanted = [reference.run(*batch.inputs) for batch in checks]

    def judged(candidate: Pipeline, stride: int) -> tuple[float, RoundedNet]:
        net = RoundedNet(candidate, scheme).calibrate(batches[::stride], "Checking")
        pairs = (
            (
                [real_rows(x, batch) for x in net.run(*batch.inputs)],
                [real_rows(y, batch) for y in ys],
            )
            for batch, ys in zip(checks, wanted, strict=True)
        )
        return decibels(output_noise(pairs)), net

    # Calibrating takes long, and a few batches are enough to show a clear gain.
    for stride in dict.fromkeys([-(-len(batches) // _FEW_BATCHES), 1]):
        (untuned_db, plain), (tuned_db, rounded) = judged(pipeline, stride), judged(tuned, stride)
        if tuned_db > untuned_db + _CLEAR_GAIN_DB:
            break
    applied, before = tuned_db > untuned_db, {}
    if applied:
        for net, new in zip(pipeline.nets, tuned.nets, strict=True):
            before[net.name], graph = net.graph.clone(), net.graph
            graph.inputs, graph.nodes, graph.outputs = (
                new.graph.inputs,
                new.graph.nodes,
                new.graph.outputs,
            )
    kept = rounded if applied else plain
    proposed = [kept.originals[node] for node in propose(kept, [b.inputs for b in checks], wanted)]
    counts = fit.rows, held_out.rows
    return Tuning(applied, untuned_db, tuned_db, *counts, scheme.caveat, before, proposed)


def _at_most(samples: Samples, rows: int) -> Samples:
    """Thin the samples out evenly. They stay whole while that leaves a few of them."""
    if samples.rows <= rows:
        return samples
    count = len(samples) * rows // samples.rows
    thinned = samples.spread(count)
    return thinned if count >= 4 and thinned.rows <= rows else samples.singles().spread(rows)
