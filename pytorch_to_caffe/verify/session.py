"""Takes the samples through the model, the chain and the files, and gives the verdict."""

from __future__ import annotations

import logging
from collections.abc import Iterator

from ..diagnostics import Message, Setting, VerificationError
from ..runtimes import Dumps
from . import caveats
from .blame import first_divergence
from .chain import Chain, MaxChange
from .check import Check
from .numbers import Numbers
from .outcome import Link, Verification
from .reference import Reference
from .samples import Trial, Trials
from .saved_plan import SavedPlan
from .sides import GraphSide, Model

logger = logging.getLogger(__name__)


class Session:
    """Compares the files with the model and, after a change, with the changed graph."""

    def __init__(
        self,
        saved: SavedPlan,
        model: Model,
        trials: Trials,
        tolerance: float,
        max_change: MaxChange,
        layers: bool,
    ) -> None:
        self._plan = plan = saved.plan
        self._saved, self._model, self._trials = saved, model, trials
        self._tolerance, self._layers = tolerance, layers
        self._change_allowed = bool(plan.changes) and max_change is not None
        self._direct = Check(saved, model.side, tolerance, not self._change_allowed)
        self._chain = Chain(plan, saved.graph, tolerance, max_change)
        self._last_link = Check(saved, GraphSide(saved.graph, plan.preprocess), tolerance)
        self._response, self._numbers = caveats.Response(), Numbers()

    def verification(self, runtime: str) -> Verification:
        for trial in self._trials.run(self._takes_any_batch, self._plan.is_deployment):
            self._add(trial)
        if not self._direct.found:
            raise VerificationError("None of the blobs at hand stands for a tensor of the model.")
        links = self._links()
        failing = self._failing(links)
        if not failing:
            self._require_evidence()
        warnings = list(self._warnings(links, failing))
        for warning in warnings:
            logger.warning(warning)
        return Verification(
            runtime=runtime,
            samples=self._trials.count,
            tolerance=self._tolerance,
            outputs=self._direct.outputs,
            layers=self._direct.layers,
            first_divergence=first_divergence(failing) if failing else None,
            warnings=[*self._plan.warnings, *self._trials.warnings, *warnings],
            links=links,
        )

    def _require_evidence(self) -> None:
        """Refuse to call something a match if no real value of an output was compared."""
        if not self._direct.outputs:
            names = ", ".join(map(repr, self._plan.outputs))
            raise VerificationError(
                f"The inner blobs match, but no output was compared. Dump the outputs too: {names}."
            )
        self._numbers.require(self._plan)

    def _takes_any_batch(self) -> bool:
        """The export's claim says nothing about the files of another exporter."""
        nets = self._saved.nets.values()
        able = all(net.runtime.resizes and net.has_same_layers for net in nets)
        return able and self._plan.resizes and not self._model.batch_fixed_by()

    def _add(self, trial: Trial) -> None:
        reference, with_inner = trial.reference, self._layers and not trial.only_outputs
        if self._plan.changes:
            self._last_link.add(self._chain.follow(reference), with_inner)
        self._direct.add(reference, with_inner)
        if not trial.is_repeat:
            self._response.add(reference)
        self._numbers.add(reference)

    def _links(self) -> list[Link]:
        """Empty if the files match the model itself and nothing else was asked."""
        if not self._plan.changes or (self._direct.ok and not self._change_allowed):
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
        nets = self._saved.nets.values()
        yield from dict.fromkeys(text for n in nets for text in [*n.warnings, *n.runtime.notes])
        for runtime in (net.runtime for net in nets):
            if isinstance(runtime, Dumps):
                yield from runtime.skipped()
        unseen = (blob.name for blob in self._saved.outputs if blob not in self._direct.found)
        if names := ", ".join(unseen):
            yield f"These outputs were not dumped, and so not compared: {names}."
        if not self._response.moves:
            self._response.add(self._trials.fresh())
        yield from self._response.warnings(self._plan.outputs, self._tolerance)
        if not failing:
            yield from caveats.near_ties((self._last_link if links else self._direct).ties)
        if any(link.measure == "change" and not link.ok for link in links):
            start = "The values were changed on request. To accept a larger change, set "
            yield Message(start, Setting("max_change", ...), ".")
        elif failing and failing.failing_sample is not None and not links:
            reference = Reference(failing.side.run, failing.failing_sample)
            yield from caveats.magnified_rounding(failing.side.run, reference, self._tolerance)
        others = (net.graph for net in nets if not net.has_same_layers)
        if self._layers and any(len(graph.nodes) > len(graph.outputs) for graph in others):
            yield "The files hold other layers than this export, so only outputs were compared."
