"""Turns samples, as the model sees them, into batches that a Plan takes."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator, Sequence

from torch import Tensor

from ..data.samples import Batch, Samples
from ..diagnostics import ExportError, Message, Setting
from ..diagnostics.progress import tracked
from ..ir import Plan
from .rounded import Inputs

HELD_OUT = 1 / 6  # the share of the calibration data that is kept for checking
MOST_ROWS = 10  # in one batch where the grouping is free, so that memory does not depend on it


def batches_for(
    plan: Plan, samples: Samples, label: str | None = None, most_rows: int | None = None
) -> Iterator[Batch]:
    """Give each sample as one batch, unless the batch size is fixed or the rows too many."""

    def fed(sample: Sequence[Tensor], rows: int) -> Batch:
        return Batch(tuple(x.float() for x in plan.feed(sample)), rows)

    if not plan.resizes:
        yield from itertools.starmap(fed, samples.batches(label))
        return
    for sample in tracked(samples, label) if label else samples:
        for part in zip(*(x.split(most_rows or len(x)) for x in sample), strict=True):
            yield fed(part, len(part[0]))


def inputs_for(
    plan: Plan, samples: Samples, label: str | None = None, most_rows: int | None = None
) -> Iterator[Sequence[Tensor]]:
    return (batch.inputs for batch in batches_for(plan, samples, label, most_rows))


def calibrating(plan: Plan, samples: Samples, most: int | None) -> tuple[Samples, bool]:
    """Choose the samples that calibrate, and tell whether the held-out ones are left out.

    A deployment's folder gives a vendor's tool these, and at most ``most`` of them.
    """
    if most is None or not plan.is_deployment or samples.rows <= most:
        return samples, False
    rest, _ = samples.split(HELD_OUT)
    holds_out = rest.rows >= most
    return (rest if holds_out else samples).singles().spread(most), holds_out


def net_feeds(plan: Plan, batches: Iterable[Inputs]) -> Iterator[list[list[Tensor]]]:
    """For each batch, give the inputs of each net, as the steps before it compute them in float."""
    whole = plan.joined()
    reaching = whole.extract(whole.inputs, [b for net in plan.nets for b in net.graph.inputs])
    for inputs in batches:
        tensors = iter(reaching.run(*inputs))
        yield [[next(tensors) for _ in net.reads] for net in plan.nets]


def real_rows(output: Tensor, batch: Batch) -> Tensor:
    """Drop the rows that only filled the batch up, if the output has the batch's leading axis."""
    has_rows = output.ndim and output.shape[:1] == batch.inputs[0].shape[:1]
    return output[: batch.rows] if has_rows else output


def needs_samples(what: str | Setting) -> ExportError:
    advice = ": a folder of about 60 images like those that the chip will see, or tensors."
    return ExportError(Message(what, " needs ", Setting("calibration", ...), advice))
