"""A lazy sequence of samples for one model."""

from __future__ import annotations

import io
import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple, overload

import torch
from torch import Tensor

from ..diagnostics.progress import tracked
from .errors import DataError
from .photographs import ImageInput
from .preprocess import Preprocess

Sample = tuple[Tensor, ...]  # one tensor per input, as the model sees it
Source = tuple[Tensor | Path, ...]  # a sample whose images are not read yet


class Batch(NamedTuple):
    """Inputs of exactly the example's shapes. Rows after the first ``rows`` only fill it up."""

    inputs: Sample
    rows: int


@dataclass(frozen=True, eq=False, repr=False)
class Samples(Sequence[Sample]):
    """Samples of any leading size, in the example's types. An image is a sample of one row.

    Each access reads the image again and returns new tensors, so memory does not grow with
    the number of images, and a model that writes into its input harms nothing.
    """

    _sources: Sequence[Source]
    _example: Sequence[Tensor]
    _images: Mapping[int, ImageInput]  # by the position of the input
    warnings: list[str] = field(default_factory=list)

    def __len__(self) -> int:
        return len(self._sources)

    def __iter__(self) -> Iterator[Sample]:
        return (self[index] for index in range(len(self)))

    @overload
    def __getitem__(self, index: int) -> Sample: ...
    @overload
    def __getitem__(self, index: slice) -> Samples: ...
    def __getitem__(self, index: int | slice) -> Sample | Samples:
        if isinstance(index, slice):
            return replace(self, _sources=self._sources[index])
        return tuple(itertools.starmap(self._tensor, enumerate(self._sources[index])))

    @property
    def rows(self) -> int:
        """The sum of the leading sizes: for images, their number."""
        return sum(_rows(source[0]) for source in self._sources)

    def batches(self, label: str | None = None) -> Iterator[Batch]:
        """All rows in order, regrouped for a net of fixed shapes. A label shows progress."""
        samples: Iterable[Sample] = tracked(self, label) if label else self
        if not self._has_rows():
            yield from map(self._whole, samples)
            return
        size = len(self._example[0])
        rows = (row for sample in samples for row in zip(*sample, strict=True))
        while group := list(itertools.islice(rows, size)):
            filled = itertools.islice(itertools.cycle(group), size)  # repeats keep the range
            yield Batch(tuple(map(torch.stack, zip(*filled, strict=True))), len(group))

    def singles(self) -> Samples:
        """The same data with one row per sample, where the inputs share a leading axis."""
        if not self._has_rows():
            return self
        cut = (zip(*map(_single_rows, source), strict=True) for source in self._sources)
        return replace(self, _sources=list(itertools.chain(*cut)))

    def spread(self, count: int) -> Samples:
        """At most this many samples, evenly spaced, since a folder is often sorted by class."""
        return self._at(_evenly(min(count, len(self)), len(self)))

    def split(self, share: float) -> tuple[Samples, Samples]:
        """The samples to fit on, and about this share of them held out. Neither part is empty.

        Samples stay whole unless they are too few for the share. Then their rows are dealt out.
        """
        pool = self if len(self) * share >= 1 and len(self) > 1 else self.singles()
        if len(pool) < 2:
            raise DataError("One sample is too few, since some are held out as a check. Give more.")
        held = _evenly(min(max(round(len(pool) * share), 1), len(pool) - 1), len(pool))
        return pool._at(sorted(set(range(len(pool))) - set(held))), pool._at(held)

    @property
    def paths(self) -> list[Path] | None:
        """The image of each sample's first input, or None if any of them is a tensor."""
        paths = [first for first, *_ in self._sources if isinstance(first, Path)]
        return paths if len(paths) == len(self) else None

    @property
    def preprocess(self) -> Preprocess | None:
        """How the first input's images are read, be it stated or the default."""
        return self._images[0].preprocess if 0 in self._images else None

    def pixels(self, index: int) -> Tensor:
        """An image as the chip is fed it: uint8 of shape (C, H, W), in ``net_order``."""
        path, first = self._path(index), self._images[0]
        return first.pixels(path, first.preprocess.net_order)

    def png(self, index: int) -> bytes:
        """The same pixels as a file in true colours, for a vendor's tool to read as they are."""
        path, file = self._path(index), io.BytesIO()
        self._images[0].image(path).save(file, "PNG")
        return file.getvalue()

    def _path(self, index: int) -> Path:
        if not isinstance(first := self._sources[index][0], Path):
            raise DataError(f"Sample {index + 1} is a tensor, where an image is needed.")
        return first

    def _tensor(self, position: int, part: Tensor | Path) -> Tensor:
        tensor = self._images[position].read(part) if isinstance(part, Path) else part.detach()
        dtype = self._example[position].dtype
        return tensor.to("cpu", dtype, memory_format=torch.contiguous_format, copy=True)

    def _at(self, indices: Iterable[int]) -> Samples:
        return replace(self, _sources=[self._sources[index] for index in indices])

    def _has_rows(self) -> bool:
        """Whether all inputs share their leading axis. An LSTM's state, for one, does not."""
        groups = itertools.chain([self._example], self._sources)
        has_axes = all(tensor.ndim for tensor in self._example)
        return has_axes and all(len(set(map(_rows, group))) == 1 for group in groups)

    def _whole(self, sample: Sample) -> Batch:
        given, wanted = ([tuple(x.shape) for x in group] for group in (sample, self._example))
        if given != wanted:
            raise DataError(
                f"A sample has the shapes {given}, and the net takes {wanted}. The inputs share no "
                "leading axis to regroup them by, so give each sample the example's shapes."
            )
        return Batch(sample, _rows(sample[0]))


def _rows(part: Tensor | Path) -> int:
    return len(part) if isinstance(part, Tensor) and part.ndim else 1


def _single_rows(part: Tensor | Path) -> Sequence[Tensor | Path]:
    return [part] if isinstance(part, Path) else part.split(1)


def _evenly(count: int, length: int) -> list[int]:
    return [(2 * step + 1) * length // (2 * count) for step in range(count)]
