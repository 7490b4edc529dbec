"""Compares the saved files with the model or a graph, blob by blob and sample by sample."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

from torch import Tensor

from caffe_proto import Array

from ..ir import Blob
from ..runtimes import Dumps
from .comparison import Comparison, as_array
from .reference import Reference
from .saved_plan import SavedPlan
from .sides import Side

_INNER_SLACK = 10  # rounding builds up inside a deep net, and its last averages take it out again


class Check:
    """Keeps each blob's worst figures, and none of its values."""

    def __init__(
        self, saved: SavedPlan, side: Side, tolerance: float, judging: bool = True
    ) -> None:
        """Without ``judging`` it only measures, and spends no passes on explaining a difference."""
        self.saved, self.side, self.tolerance = saved, side, tolerance
        self.found: dict[Blob, Comparison] = {}
        self.ties = 0
        """How many values of the outputs differ only because of near ties."""
        self.failing_sample: Sequence[Tensor] | None = None
        self._judging = judging

    @property
    def outputs(self) -> list[Comparison]:
        return [self.found[blob] for blob in self.saved.outputs if blob in self.found]

    @property
    def layers(self) -> list[Comparison]:
        return [self.found[blob] for blob in self.saved.graph.blobs() if blob in self.found]

    @property
    def limit(self) -> float:
        """The error past which a blob diverges."""
        outputs = [row.error for row in self.outputs]
        return self.tolerance * (_INNER_SLACK if outputs and max(outputs) <= self.tolerance else 1)

    @property
    def ok(self) -> bool:
        return max(row.error for row in self.found.values()) <= self.limit

    def add(self, reference: Reference, with_inner: bool) -> None:
        """Run the files on the reference's sample, in step with the other side."""
        inner = self.saved.inner if with_inner else {}
        run = self.saved.run(reference.sample, inner, reference.outputs)
        rows: dict[Blob, Comparison] = {}
        off: dict[Blob, Array] = {}

        def observe(blob: Blob, tensor: Tensor) -> None:
            if (got := run.take(blob)) is not None:
                got = self.saved.arranged(blob, got, tuple(tensor.shape))
                rows[blob] = self.saved.row(blob, got, as_array(tensor))
                if self._judging and rows[blob].error > self.tolerance * _INNER_SLACK:
                    off[blob] = got

        if inner:
            self.side.watch(reference.sample, inner, observe)
        outputs = self._output_rows(reference, run.rest())
        if off and all(row.error <= self.tolerance for row in outputs.values()):
            rows |= self._rows_after_rounding(reference.sample, off)
        for blob, row in (rows | outputs).items():
            self.found[blob] = self.found.get(blob, row).worst(row)
        if self.failing_sample is None and self.found and not self.ok:
            self.failing_sample = reference.sample

    def _output_rows(
        self, reference: Reference, got: Mapping[Blob, Array]
    ) -> dict[Blob, Comparison]:
        blobs, expected = self.saved.outputs, reference.outputs
        values = {
            n: self.saved.arranged(blob, got[blob], expected[n].shape)
            for n, blob in enumerate(blobs[: len(expected)])
            if blob in got
        }
        rows = {blobs[n]: self.saved.row(blobs[n], values[n], expected[n]) for n in values}
        judged = values if self._judging else {}
        from_device = any(isinstance(net.runtime, Dumps) for net in self.saved.nets.values())
        for n, verdict in reference.judge(judged, self.tolerance, fixed_point=from_device).items():
            note = verdict.note if verdict.error < float("inf") else rows[blobs[n]].note
            rows[blobs[n]] = replace(rows[blobs[n]], error=verdict.error, note=note)
            self.ties += verdict.ties
        return rows

    def _rows_after_rounding(
        self, sample: Sequence[Tensor], got: Mapping[Blob, Array]
    ) -> dict[Blob, Comparison]:
        """An inner blob may rest on a near tie, or hold only what a cancellation leaves."""

        def tensors(sample: Sequence[Tensor]) -> list[Tensor]:
            seen: dict[Blob, Tensor] = {}
            self.side.watch(sample, got, lambda blob, tensor: seen.update({blob: tensor.clone()}))
            return [seen[blob] for blob in got if blob in seen]

        reference = Reference(tensors, sample)
        settled, _ = reference.settle(
            dict(enumerate(got.values())), self.tolerance, only_ties=False
        )
        return {
            blob: self.saved.row(blob, settled[n], reference.outputs[n])
            for n, blob in enumerate(got)
        }
