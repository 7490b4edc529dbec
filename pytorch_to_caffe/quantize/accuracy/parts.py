"""The noise in an output, and in each part that it was joined from.

Large boxes drown small scores in one figure, so each part has a figure of its own.
"""

from __future__ import annotations

import math
from collections.abc import Iterator

import torch
from torch import Tensor

from ..measures import Noise, decibels

_LISTED = 12  # parts of one output, the worst first


class OutputNoise:
    """Sums the noise of one output over the samples."""

    def __init__(self, name: str, parts: Tensor | None) -> None:
        """``parts`` holds the number of each element's part, for one sample."""
        self._whole = Noise()
        self._parts = {label: (place, Noise()) for label, place in _places(name, parts)}

    def add(self, got: Tensor, wanted: Tensor) -> float:
        """Take one sample, and give the signal to noise of its worst part."""
        pairs = [(self._whole, got, wanted)]
        pairs += [(noise, got[place], wanted[place]) for place, noise in self._parts.values()]
        for noise, x, y in pairs:
            noise.add(x, y)
        return decibels(max(Noise().add(x, y).relative for _, x, y in pairs))

    @property
    def whole(self) -> float:
        return decibels(self._whole.relative)

    @property
    def parts(self) -> dict[str, float]:
        """The signal to noise of the worst parts, in their own order."""
        found = {label: decibels(noise.relative) for label, (_, noise) in self._parts.items()}
        worst = sorted(found, key=found.__getitem__)[:_LISTED]
        return {label: value for label, value in found.items() if label in worst}


def _places(output: str, parts: Tensor | None) -> Iterator[tuple[str, tuple[slice, ...] | Tensor]]:
    """Give each part's name and index. A part that is one block is named by its slices."""
    if parts is None or len(numbers := parts.unique()) < 2:
        return
    for count, number in enumerate(numbers, 1):
        places = torch.nonzero(mask := parts == number)
        block = tuple(map(slice, places.amin(0).tolist(), (places.amax(0) + 1).tolist()))
        if math.prod(mask[block].shape) == len(places):
            sized = zip(block, mask.shape, strict=True)
            cuts = (":" if x.stop - x.start == size else f"{x.start}:{x.stop}" for x, size in sized)
            yield f"{output}[{', '.join(cuts)}]", block
        else:
            yield f"part {count} of {output}", mask
