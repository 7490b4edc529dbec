"""Takes the samples through the model, the chain and the files, and gives the verdict."""

from __future__ import annotations

import logging
from collections.abc import Iterator

from ..diagnostics import Message, Setting, VerificationError
from ..runtimes import Dumps
from . import caveats
from .blame import first_divergence
from .chain import Chain, MaxChange, Step
from .check import Check
from .outcome import Link, Verification
from .reference import Reference
from .samples import Trial, Trials
from .saved import SavedNet
from .sides import GraphSide, ModelSide
from .subject import Subject

logger = logging.getLogger(__name__)


class Session:
    """Compares the files with the model and, after a change, with the changed graph."""

    def __init__(
        self,
        subject: Subject,
        saved: SavedNet,
        trials: Trials,
        tolerance: float,
        max_change: MaxChange,
        layers: bool,
    ) -> None:
        self._subject, self._saved, self._trials = subject, saved, trials
        self._tolerance, self._layers = tolerance, layers
        self._change_allowed = bool(subject.changes) and max_change is not None
        self._direct = Check(saved, ModelSide(subject.program), tolerance, not self._change_allowed)
        self._chain = Chain(list(_steps(subject)), tolerance, max_change)
        self._last_link = Check(saved, GraphSide(subject.graph, subject.preprocess), tolerance)
        self._response = caveats.Response()

    def verification(self) -> Verification:
        for trial in self._trials.run(self._takes_any_batch):
            self._add(trial)
        if not self._direct.found:
            raise VerificationError("None of the blobs at hand stands for a tensor of the model.")
        links = self._links()
        failing = self._failing(links)
        warnings = list(self._warnings(links, failing))
        for warning in warnings:
            logger.warning(warning)
        weights = self._subject.emitted.net.weights
        return Verification(
            runtime=self._saved.runtime.name,
            samples=self._trials.count,
            tolerance=self._tolerance,
            outputs=self._direct.outputs,
            layers=self._direct.layers,
            first_divergence=first_divergence(failing, weights) if failing else None,
            warnings=[*self._subject.warnings, *self._trials.warnings, *warnings],
            links=links,
        )

    def _takes_any_batch(self) -> bool:
        """The export's claim says nothing about the files of another exporter."""
        saved = self._saved
        return saved.runtime.resizes and saved.has_same_layers and self._subject.any_batch()

    def _add(self, trial: Trial) -> None:
        reference, with_inner = trial.reference, self._layers and not trial.only_outputs
        if self._subject.changes:
            self._last_link.add(self._chain.follow(reference), with_inner)
        self._direct.add(reference, with_inner)
        if not trial.is_repeat:
            self._response.add(reference)

    def _links(self) -> list[Link]:
        """Empty if the files match the model itself and nothing else was asked."""
        if not self._subject.changes or (self._direct.ok and not self._change_allowed):
            return []
        last = self._last_link
        error = max(row.error for row in (last.outputs if last.ok else None) or last.layers)
        return [*self._chain.links, Link("files", "error", error, self._tolerance, last.ok)]

    def _failing(self, links: list[Link]) -> Check | None:
        """The check that shows where it went wrong."""
        if links and not links[-1].ok:
            return self._last_link
        ok = all(link.ok for link in links) if self._change_allowed else self._direct.ok
        return None if ok else self._direct

    def _warnings(self, links: list[Link], failing: Check | None) -> Iterator[str]:
        saved, runtime, graph = self._saved, self._saved.runtime, self._subject.graph
        yield from dict.fromkeys([*saved.warnings, *runtime.notes])
        if isinstance(runtime, Dumps) and runtime.unmatched:
            yield f"These dumps match no blob or layer: {', '.join(runtime.unmatched)}."
        if not self._response.moves:
            self._response.add(self._trials.fresh())
        yield from self._response.warnings([blob.name for blob in graph.outputs], self._tolerance)
        if not failing:
            yield from caveats.near_ties((self._last_link if links else self._direct).ties)
        if any(link.measure == "change" and not link.ok for link in links):
            start = "The values were changed on request. To accept a larger change, set "
            yield Message(start, Setting("max_change", ...), ".")
        elif failing and failing.failing_sample is not None and not links:
            reference = Reference(failing.side.run, failing.failing_sample)
            yield from caveats.magnified_rounding(failing.side.run, reference, self._tolerance)
        if self._layers and not saved.has_same_layers and len(graph.nodes) > len(graph.outputs):
            yield "The files hold other layers than this export, so only outputs were compared."


def _steps(subject: Subject) -> Iterator[Step]:
    graphs = [*(change.before for change in subject.changes), subject.graph]
    if subject.changes and graphs[0] is not None:
        exact = GraphSide(graphs[0], subject.preprocess)
        yield Step("float graph", exact.run, changes_values=False)
    for change, after in zip(subject.changes, graphs[1:], strict=True):
        assert after is not None, "only the first change can start from the model itself"
        yield Step(change.name, GraphSide(after, subject.preprocess).run)
