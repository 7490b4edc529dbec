"""Turns samples, as the model sees them, into batches that a pipeline takes."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from ..data.preprocess import Preprocess
from ..data.samples import Batch, Samples
from ..diagnostics.progress import tracked

HELD_OUT = 1 / 6  # the share of the calibration data that is kept for checking
MOST_ROWS = 10  # in one batch where the grouping is free, so that memory does not depend on it


@dataclass(frozen=True)
class Feeder:
    any_batch: bool
    preprocess: Preprocess | None
    """What the pipeline itself does to its first input."""

    def batches(
        self, samples: Samples, label: str | None = None, most_rows: int | None = None
    ) -> Iterator[Batch]:
        """Give each sample as one batch, unless the batch size is fixed or the rows too many."""
        if not self.any_batch:
            for inputs, rows in samples.batches(label):
                yield Batch(self._net_inputs(inputs), rows)
            return
        for sample in tracked(samples, label) if label else samples:
            for part in zip(*(x.split(most_rows or len(x)) for x in sample), strict=True):
                yield Batch(self._net_inputs(part), len(part[0]))

    def inputs(
        self, samples: Samples, label: str | None = None, most_rows: int | None = None
    ) -> Iterator[Sequence[Tensor]]:
        return (batch.inputs for batch in self.batches(samples, label, most_rows))

    def _net_inputs(self, sample: Sequence[Tensor]) -> tuple[Tensor, ...]:
        first, *others = (x.float() for x in sample)
        if self.preprocess:
            # Undoing the normalisation leaves 127.99999 of 128, which a chip would truncate.
            pixels = self.preprocess.pixels_for(first)
            whole = pixels.round()
            first = whole if torch.allclose(pixels, whole, rtol=0, atol=1e-3) else pixels
        return first, *others


def real_rows(output: Tensor, batch: Batch) -> Tensor:
    """Drop the rows that only filled the batch up, if the output has the batch's leading axis."""
    has_rows = output.ndim and output.shape[:1] == batch.inputs[0].shape[:1]
    return output[: batch.rows] if has_rows else output
