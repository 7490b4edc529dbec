"""Runs the net in INT8 beside the float model. With a state, each side feeds back its own."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import torch
from torch import Tensor

from ...data.samples import Batch, Samples
from ...data.sequences import LONG_RUN
from ...ir import Graph, Plan
from ..feeding import MOST_ROWS, batches_for
from ..measures import Outputs
from ..trial import Int8Net


class Pair(NamedTuple):
    batch: Batch
    in_int8: Outputs
    in_float: Outputs


@dataclass(frozen=True)
class Tested:
    """What a simulation tests on. Without a state, it is one sequence in any order."""

    sequences: Sequence[Samples]
    is_warmed_up: bool = False
    """The longest sequence first runs over and over, uncounted, so that a slow drift shows."""

    @cached_property
    def samples(self) -> Samples:
        return self.sequences[0].followed_by(self.sequences[1:])

    def pairs(
        self, plan: Plan, net: Int8Net, reference: Graph, label: str | None = None
    ) -> Iterator[Pair]:
        longest = max(self.sequences, key=len)
        for frames in self.sequences:
            repeats = (
                (LONG_RUN - 1) // len(frames) if self.is_warmed_up and frames is longest else 0
            )
            uncounted, held = repeats * len(frames), [dict[int, Tensor]() for _ in range(2)]
            frames = frames.repeated(uncounted + len(frames))
            for number, batch in enumerate(
                batches_for(plan, frames, label, None if plan.state else MOST_ROWS)
            ):
                zeros = {n: torch.zeros_like(batch.inputs[n]) for n in plan.state}
                got, wanted = (
                    side.run(*((zeros | own).get(n, x) for n, x in enumerate(batch.inputs)))
                    for side, own in zip((net, reference), held, strict=True)
                )
                held = [
                    {n: x[plan.state[n]].reshape(z.shape) for n, z in zeros.items()}
                    for x in (got, wanted)
                ]
                if number >= uncounted:
                    yield Pair(
                        batch, got, [y.reshape(x.shape) for x, y in zip(got, wanted, strict=True)]
                    )
