"""The inputs to verify on, each with what the model makes of it."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ..data.errors import DataError
from ..data.loading import Data, load_samples
from ..data.meaning import Meanings
from ..diagnostics import ExportError, Message, Setting, VerificationError
from ..diagnostics.progress import tracked
from .fresh import DRAWS
from .reference import Function, Reference
from .sides import resized

_SEED = 20_171_804


class Trial(NamedTuple):
    reference: Reference
    only_outputs: bool = False
    """The inner blobs were seen on another sample, which spares a traced pass."""
    is_repeat: bool = False
    """It holds rows of earlier samples, at another batch size."""


class Trials:
    """Runs the model on one sample at a time, so that memory does not grow with their number."""

    def __init__(
        self,
        model: Function,
        example: Sequence[Tensor],
        samples: int | Data,
        preprocess: Meanings | None = None,
    ) -> None:
        self._model, self._example = model, [tensor.cpu() for tensor in example]
        self._generator = torch.Generator().manual_seed(_SEED)
        self.warnings: list[str] = []
        self.own = None
        """The user's samples. None if they are drawn."""
        if isinstance(samples, int):
            self.count = samples
        else:
            try:
                self.own = load_samples(samples, example, preprocess)
            except DataError as error:
                raise VerificationError(error.message) from error
            self.count, self.warnings = len(self.own), list(self.own.warnings)
        if self.count < 1:
            raise VerificationError("Verification needs at least one sample.")

    def run(self, any_batch: Callable[[], bool], regroup: bool) -> Iterator[Trial]:
        """Give every sample. If ``any_batch()``, one has another batch size than the example.

        With ``regroup``, the user's tensors are put into batches of the example's size.
        """
        if self.own is not None:
            yield from self._given(any_batch, regroup)
            return
        for number in tracked(range(self.count), "Verifying"):
            last_of_several = number == self.count - 1 > 0
            larger = self._larger() if last_of_several and any_batch() else None
            yield Trial(larger or self.fresh(), only_outputs=last_of_several)
        if self.count == 1 and any_batch() and (larger := self._larger()):
            yield Trial(larger, only_outputs=True)

    def fresh(self) -> Reference:
        """A new sample of the example's shapes, inside the model's domain."""
        for draw in DRAWS:
            if reference := self._in_domain([draw(x, self._generator) for x in self._example]):
                return reference
        warning = Message(
            "The model fails or gives no finite values on new inputs near the example, so the "
            "example itself was used. Give real ones in ",
            Setting("samples"),
            ".",
        )
        self.warnings += [warning] * (warning not in self.warnings)
        return self._on_example

    def _given(self, any_batch: Callable[[], bool], regroup: bool) -> Iterator[Trial]:
        assert self.own is not None
        samples = (
            (batch.inputs for batch in self.own.batches("Verifying"))
            if regroup or self.own.paths
            else tracked(self.own, "Verifying")
        )
        only_one_size = True
        try:
            for sample in samples:
                only_one_size &= sample[0].shape == self._example[0].shape
                yield Trial(Reference(self._model, sample))
        except DataError as error:  # a damaged image shows only when it is read
            raise VerificationError(error.message) from error
        if only_one_size and any_batch():
            # The user's own rows, since only these are known to lie in the model's domain.
            rows = [self.own[0], self.own[-1]]
            if larger := self._attempt(resized(_stacked(rows), len(self._example[0]) + 1)):
                yield Trial(larger, only_outputs=True, is_repeat=True)

    def _larger(self) -> Reference | None:
        """None if the model itself takes no other batch size."""
        for draw in DRAWS:
            two = [[draw(x, self._generator) for x in self._example] for _ in range(2)]
            if larger := self._in_domain(resized(_stacked(two), len(self._example[0]) + 1)):
                return larger
        return None

    def _in_domain(self, sample: Sequence[Tensor]) -> Reference | None:
        """None if the model fails, or gives infinities or NaNs where the example gives none."""
        if reference := self._attempt(sample):
            unusual = [n for n, y in enumerate(reference.outputs) if not np.isfinite(y).all()]
            usual = self._on_example.outputs if unusual else []
            if any(n in unusual and np.isfinite(y).all() for n, y in enumerate(usual)):
                return None
        return reference

    def _attempt(self, sample: Sequence[Tensor]) -> Reference | None:
        try:
            return Reference(self._model, sample)
        except ExportError:
            raise
        except Exception:  # a model may reject an input with any error
            return None

    @functools.cached_property
    def _on_example(self) -> Reference:
        return Reference(self._model, self._example)


def _stacked(samples: Sequence[Sequence[Tensor]]) -> list[Tensor]:
    return list(map(torch.cat, zip(*samples, strict=True)))
