"""Holds a deployment's saved files to the model."""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import torch
from torch import Tensor

from caffe_proto import Array

from ...diagnostics import Message, Setting, VerificationError
from ...ir import Change, Graph
from ...ir.plan import NetStep
from ...runtimes import Blobs
from ...verify import Comparison, Link, Verification, caveats
from ...verify.chain import Chain, MaxChange, Step
from ...verify.comparison import as_array, compare
from ...verify.reference import Function, Reference
from ...verify.samples import Trials
from .contents import Contents
from .folder import HOST
from .running import SavedNets, run_host

logger = logging.getLogger(__name__)

Blame = Callable[[str, list[Tensor]], Comparison | None]
"""Finds the first layer that diverges in the net of this name, on these inputs."""


def chain_of(
    contents: Contents, exact: Graph, changes: Sequence[Change], untuned: Mapping[str, Graph]
) -> list[Step]:
    """List what the model became, from its own graph to the steps after each change."""

    def in_float(sample: Sequence[Tensor]) -> list[Tensor]:
        return exact.run(*sample)

    def in_steps(instead: Mapping[str, Graph]) -> Function:
        return lambda sample: contents.plan.run(contents.forward(instead), *contents.fed(sample))

    steps = [Step(c.name, in_float if c.before is None else in_steps(untuned)) for c in changes]
    steps += [Step("tune_int8", in_steps({}))] if untuned else []
    if steps and steps[0].result is not in_float:
        steps.insert(0, Step("float graph", in_float, changes_values=False))
    return steps


class Session:
    """Compares the files with the model and, after a change, with the changed steps."""

    def __init__(
        self, contents: Contents, folder: Path, nets: SavedNets, tolerance: float, blame: Blame
    ) -> None:
        self._contents, self._folder, self._nets = contents, folder, nets
        self._tolerance, self._blame = tolerance, blame
        self._steps = {s.name: s for s in contents.plan.steps if isinstance(s, NetStep)}
        self._handed: dict[str, Comparison] = {}
        """Each net's outputs, against its graph on the same inputs."""
        self._suspects: dict[str, list[Tensor]] = {}
        self._ties = 0

    def verification(
        self,
        runtime: str,
        model: Function,
        trials: Trials,
        steps: Sequence[Step],
        max_change: MaxChange,
    ) -> Verification:
        tolerance, response = self._tolerance, caveats.Response()
        chain = Chain(steps, tolerance, max_change)
        direct: dict[str, Comparison] = {}
        last: dict[str, Comparison] = {}
        for reference in _references(model, trials):
            inputs = list(map(as_array, self._contents.fed(reference.sample)))
            got = run_host(self._folder / HOST, self._forward, inputs)
            self._hold(got, reference, direct, judging=not steps or max_change is None)
            if steps:
                self._hold(got, chain.follow(reference), last, judging=True)
            response.add(reference)
        if not response.moves:
            response.add(trials.fresh())
        failing = [row for row in direct.values() if row.error > tolerance]
        links = []
        if steps and (failing or max_change is not None):
            error = max(row.error for row in last.values())
            links = [*chain.links, Link("files", "error", error, tolerance, error <= tolerance)]
            worst = max(direct.values(), key=lambda row: row.error)
            failing = [] if all(link.ok for link in links) else failing or [worst]
        warnings = [*self._nets.notes, *response.warnings(list(direct), tolerance)]
        if any(link.measure == "change" and not link.ok for link in links):
            start = "The values were changed on request. To accept a larger change, set "
            warnings.append(Message(start, Setting("max_change", ...), "."))
        warnings += () if failing else caveats.near_ties(self._ties)
        for warning in warnings:
            logger.warning(warning)
        return Verification(
            runtime=runtime,
            samples=trials.count,
            tolerance=tolerance,
            outputs=list(direct.values()),
            layers=list((self._handed | direct).values()),
            first_divergence=(self._culprit() or failing[0]) if failing else None,
            warnings=[*self._contents.warnings, *trials.warnings, *warnings],
            links=links,
        )

    def _forward(self, name: str, blobs: Blobs) -> Blobs:
        got, graph = self._nets(name, blobs), self._contents.nets[name].graph
        if not self._contents.nets[name].has_custom_layers:
            inputs = [torch.tensor(blobs[blob.name]) for blob in graph.inputs]
            writers = graph.writers()
            for port, blob, y in zip(
                self._steps[name].outputs, graph.outputs, graph.run(*inputs), strict=True
            ):
                node = writers[blob]
                row = compare(
                    port.value, node.name, node.origin.module, got[port.blob], as_array(y)
                )
                self._handed[port.value] = self._handed.get(port.value, row).worst(row)
                if row.error > self._tolerance:
                    self._suspects.setdefault(name, inputs)
        return got

    def _hold(
        self, got: list[Array], reference: Reference, rows: dict[str, Comparison], judging: bool
    ) -> None:
        plan = self._contents.plan
        if len(got) != len(plan.outputs):
            raise VerificationError(f"{HOST} gives {len(got)} outputs, not {len(plan.outputs)}.")
        verdicts = reference.judge(dict(enumerate(got)) if judging else {}, self._tolerance)
        for n, name in enumerate(plan.outputs):
            layer, module = self._contents.writer_of(name)
            row = compare(name, layer, module, got[n], reference.outputs[n])
            if verdict := verdicts.get(n):
                row = replace(row, error=verdict.error, note=verdict.note or row.note)
                self._ties += verdict.ties
            rows[name] = rows.get(name, row).worst(row)

    def _culprit(self) -> Comparison | None:
        """Look inside the first net whose files differ from its graph."""
        for name, inputs in self._suspects.items():
            rows = (self._handed[port.value] for port in self._steps[name].outputs)
            return self._blame(name, inputs) or max(rows, key=lambda row: row.error)
        return None


def _references(model: Function, trials: Trials) -> Iterator[Reference]:
    """Give the samples in the example's shapes, since the host's code takes no others."""
    if trials.own is None:
        return (trial.reference for trial in trials.run(lambda: False))
    return (Reference(model, batch.inputs) for batch in trials.own.batches("Verifying"))
