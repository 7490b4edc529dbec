"""A lazy sequence of samples for one model."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple, overload

import torch
from torch import Tensor

from ..diagnostics.progress import tracked
from .errors import DataError
from .images import as_png
from .limits import evenly
from .meaning import Meanings
from .paths import Label
from .photographs import Frame
from .preprocess import Preprocess

Sample = tuple[Tensor, ...]  # one tensor per input, as the model sees it
Part = Tensor | Path | Frame  # a path is an image that is not read yet


class Source(NamedTuple):
    """What one sample is made from."""

    parts: tuple[Part, ...]
    label: Label = None
    class_count: int | None = None


class Batch(NamedTuple):
    """Inputs of exactly the example's shapes. Rows after the first ``rows`` only fill it up."""

    inputs: Sample
    rows: int


@dataclass(frozen=True, eq=False, repr=False)
class Samples(Sequence[Sample]):
    """Samples of any leading size, in the example's types. An image is a sample of one row.

    Each access returns new tensors, so a model that writes into its input harms nothing. Unless
    this is a snapshot, it also reads the image again, so memory does not grow with their number.
    """

    _sources: Sequence[Source]
    _example: Sequence[Tensor]
    meanings: Meanings
    """How the images of each input are read."""
    warnings: list[str] = field(default_factory=list)
    is_snapshot: bool = False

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
        return tuple(itertools.starmap(self._tensor, enumerate(self._sources[index].parts)))

    @property
    def rows(self) -> int:
        """The sum of the leading sizes: for images, their number."""
        return sum(_rows(source.parts[0]) for source in self._sources)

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
        rows = [
            source._replace(parts=parts)
            for source in self._sources
            for parts in zip(*map(_single_rows, source.parts), strict=True)
        ]
        return replace(self, _sources=rows)

    def spread(self, count: int) -> Samples:
        """At most this many samples, evenly spaced, since a folder is often sorted by class."""
        return self._at(evenly(count, len(self)))

    def split(self, share: float) -> tuple[Samples, Samples]:
        """The samples to fit on, and about this share of them held out. Neither part is empty.

        Samples stay whole unless they are too few for the share. Then their rows are dealt out.
        """
        pool = self if len(self) * share >= 1 and len(self) > 1 else self.singles()
        if len(pool) < 2:
            raise DataError("One sample is too few, since some are held out as a check. Give more.")
        held = evenly(min(max(round(len(pool) * share), 1), len(pool) - 1), len(pool))
        return pool._at(sorted(set(range(len(pool))) - set(held))), pool._at(held)

    def followed_by(self, others: Iterable[Samples]) -> Samples:
        more = (source for other in others for source in other._sources)
        return replace(self, _sources=[*self._sources, *more])

    def repeated(self, count: int) -> Samples:
        """The same samples over and over, until there are this many."""
        return self._at(index % len(self) for index in range(count))

    def with_tensors(self, tensors: Mapping[int, Tensor]) -> Samples:
        """The same samples, with these tensors for the inputs at their positions."""
        sources = [
            source._replace(parts=tuple(tensors.get(n, x) for n, x in enumerate(source.parts)))
            for source in self._sources
        ]
        return replace(self, _sources=sources)

    def snapshot(self) -> Samples:
        """The same samples in memory of their own, so that no later change reaches them."""
        if self.is_snapshot:
            return self

        def kept(position: int, part: Part) -> Part:
            if isinstance(part, Tensor):
                return self._tensor(position, part)
            return self._frame(position, part)

        sources = [
            source._replace(parts=tuple(itertools.starmap(kept, enumerate(source.parts))))
            for source in tracked(self._sources, "Reading calibration data")
        ]
        return replace(self, _sources=sources, is_snapshot=True)

    @property
    def nbytes(self) -> int:
        """About the memory that a snapshot takes. An image keeps a byte for each value."""
        return sum(
            part.numel() * like.element_size() if isinstance(part, Tensor) else like[0].numel()
            for source in self._sources
            for part, like in zip(source.parts, self._example, strict=True)
        )

    def tensors(self, position: int) -> Iterator[Tensor]:
        """The samples of this input that are no images."""
        parts = (source.parts[position] for source in self._sources)
        return (part for part in parts if isinstance(part, Tensor))

    @property
    def image_inputs(self) -> set[int]:
        """The positions of the inputs that some image is given for."""
        parts = (pair for source in self._sources for pair in enumerate(source.parts))
        return {position for position, part in parts if not isinstance(part, Tensor)}

    @property
    def labels(self) -> list[int | str] | None:
        """Each sample's class index or text, from a list or its folder. None if one lacks it."""
        labels = [source.label for source in self._sources if source.label is not None]
        counted_alike = len({source.class_count for source in self._sources}) == 1
        return labels if len(labels) == len(self) and counted_alike else None

    @property
    def class_count(self) -> int | None:
        """How many named folders gave the labels. They suit only a model of as many classes."""
        return self._sources[0].class_count if self.labels else None

    @property
    def paths(self) -> list[Path] | None:
        """The image of each sample's first input, or None if any of them is a tensor."""
        firsts = (source.parts[0] for source in self._sources)
        paths = [x.path if isinstance(x, Frame) else x for x in firsts if not isinstance(x, Tensor)]
        return paths if len(paths) == len(self) else None

    @property
    def preprocess(self) -> Preprocess | None:
        """How the first input's images are read, be it stated or the default."""
        return self.meanings[0].preprocess if 0 in self.image_inputs else None

    def pixels(self, index: int) -> Tensor:
        """An image as the chip is fed it: integers of shape (C, H, W), in ``net_order``."""
        return self._first_frame(index).planes(self.meanings[0].preprocess.net_order)

    def png(self, index: int) -> bytes:
        """The same pixels as a file in true colours, for a vendor's tool to read as they are."""
        return as_png(self._first_frame(index).pixels)

    def _first_frame(self, index: int) -> Frame:
        if isinstance(first := self._sources[index].parts[0], Tensor):
            raise DataError(f"Sample {index + 1} is a tensor, where an image is needed.")
        return self._frame(0, first)

    def _frame(self, position: int, part: Path | Frame) -> Frame:
        return part if isinstance(part, Frame) else Frame.read(part, self.meanings[position])

    def _tensor(self, position: int, part: Part) -> Tensor:
        if not isinstance(part, Tensor):
            part = self._frame(position, part).seen(self.meanings[position])
        dtype = self._example[position].dtype
        return part.detach().to("cpu", dtype, memory_format=torch.contiguous_format, copy=True)

    def _at(self, indices: Iterable[int]) -> Samples:
        return replace(self, _sources=[self._sources[index] for index in indices])

    def _has_rows(self) -> bool:
        """Whether all inputs share their leading axis. An LSTM's state, for one, does not."""
        groups = itertools.chain([self._example], (source.parts for source in self._sources))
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


def _rows(part: Part) -> int:
    return len(part) if isinstance(part, Tensor) and part.ndim else 1


def _single_rows(part: Part) -> Sequence[Part]:
    return part.split(1) if isinstance(part, Tensor) else [part]
