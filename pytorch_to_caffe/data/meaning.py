"""What an input means: its range, its colours, its layout, and how an image gets its size."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from torch import Tensor

from .geometry import Placement
from .preprocess import Preprocess, Size

_DEEP = 1000  # a Preprocess that divides by this much is for more than 8 bits


@dataclass(frozen=True)
class Meaning:
    """The declared meaning of one input. Every way to run a result takes the input in this form."""

    preprocess: Preprocess
    shape: tuple[int, ...]
    takes_pixels: bool
    """If not, the input is what the model sees, and ``preprocess`` says how to make that."""
    is_stated: bool = True
    """If not, the user gave images and no ``Preprocess``."""

    @property
    def axis(self) -> int:
        """The axis of the channels."""
        return self.preprocess.channel_axis(self.shape)

    @property
    def channels(self) -> int:
        return self.shape[self.axis]

    @property
    def is_image(self) -> bool:
        return len(self.shape) == 4 and self.channels in (1, 3)

    @property
    def size(self) -> Size:
        """An image's height and width."""
        height, width = self.shape[2:] if self.axis == 1 else self.shape[1:3]
        return height, width

    @property
    def layout(self) -> str:
        return ("NCHW" if self.axis == 1 else "NHWC") if len(self.shape) == 4 else "row-major"

    @property
    def order(self) -> str | None:
        """RGB, BGR or grey. None if the input is no image."""
        colours = self.preprocess.net_order if self.takes_pixels else self.preprocess.model_order
        return ("grey" if self.channels == 1 else colours) if self.is_image else None

    @property
    def white(self) -> int:
        """The largest pixel: 255, more for a deep image, or 1 if the mean and std expect that."""
        stated = self.preprocess
        if stated.bits:
            return 2**stated.bits - 1
        numbers = np.concatenate([np.ravel(stated.mean), np.ravel(stated.std)])
        if stated.scale == 1 and ((numbers > 0) & (numbers < 1)).any():
            return 1
        divisor = round(1 / abs(stated.scale))
        for bits in range(9, 17):
            if divisor in (2**bits - 1, 2**bits):
                return 2**bits - 1
        gain, offset = stated.gain_and_offset(self.shape)
        is_deep = divisor >= _DEEP or gain.abs().min() <= 1 / _DEEP or (-offset / gain).max() > 256
        return 65535 if is_deep else 255

    @property
    def model_range(self) -> tuple[float, float]:
        """The least and the largest value that the model sees of any pixel."""
        gain, offset = self.preprocess.gain_and_offset(self.shape)
        black, white = offset, offset + self.white * gain
        return float(black.minimum(white).min()), float(black.maximum(white).max())

    @property
    def range(self) -> tuple[float, float]:
        """The least and the largest value of the input itself."""
        return (0, self.white) if self.takes_pixels else self.model_range

    def feed(self, seen: Tensor) -> Tensor:
        """Give the input with which the model sees this."""
        return self.preprocess.pixels_for(seen) if self.takes_pixels else seen

    def seen(self, fed: Tensor) -> Tensor:
        """Give what the model sees of this input."""
        return self.preprocess.seen(fed) if self.takes_pixels else fed

    def placement(self, original: Size) -> Placement:
        """Tell where an image of this height and width lies in the input."""
        return Placement.of(original, self.size, self.preprocess)

    @property
    def fill(self) -> int:
        """The pixel that stands where no image is."""
        return int(self.preprocess.fill) if self.preprocess.letterbox else 0

    @property
    def fit(self) -> tuple[str, Any]:
        """How an image is scaled before it is centred: a method, and its size if it has one."""
        resize = self.preprocess.resize
        if isinstance(resize, Sequence):
            return "stretch", [int(side) for side in resize]
        if resize:
            return "shorter_side", int(resize)
        if self.preprocess.crop:
            return "none", None
        return "letterbox" if self.preprocess.letterbox else "cover", None

    @property
    def gain_and_offset(self) -> tuple[list[float], list[float]]:
        """The input is ``pixels * gain + offset``, with a number for each channel in ``order``."""
        if self.takes_pixels:
            return [1.0] * self.channels, [0.0] * self.channels
        gain, offset = self.preprocess.gain_and_offset(self.shape)
        return gain.flatten().tolist(), (offset + 0).flatten().tolist()

    def to_dict(self) -> dict[str, Any]:
        """Give the manifest's form."""
        (gain, offset), (method, size) = self.gain_and_offset, self.fit
        filter = self.preprocess.interpolation
        resize = {"method": method, "size": size, "fill": self.fill, "filter": filter}
        return {
            "takes_pixels": self.takes_pixels,
            "range": list(self.range),
            "white": self.white,
            "gain": gain,
            "offset": offset,
            "order": self.order,
            "layout": self.layout,
            "resize": resize if self.is_image else None,
        }

    def __str__(self) -> str:
        gain, offset = (", ".join(f"{x:.7g}" for x in part) for part in self.gain_and_offset)
        values = f"Pixels from 0 to {self.white}"
        if not self.takes_pixels:
            values = f"pixels * ({gain}) + ({offset}), for pixels from 0 to {self.white}"
        if not self.is_image:
            return "The values before preprocessing." if self.takes_pixels else f"{values}."
        method, size = self.fit
        scaling = _SCALING[method].format(size=size, filter=self.preprocess.interpolation)
        frame = "{}x{} (height by width)".format(*self.size)
        return (
            f"{values}, {self.order}, {self.layout}. {scaling} Centre it in {frame}: cut off what "
            f"is outside, and fill the rest with {self.fill}."
        )


Meanings = Mapping[int, Meaning]
"""By the input's position. An input without one is what the model sees, and no image."""

_SCALING = {
    "cover": "Scale the image ({filter}) until it covers the input.",
    "letterbox": "Letterbox: scale the image ({filter}) so that all of it fits.",
    "shorter_side": "Scale the image ({filter}) so that its shorter side is {size}.",
    "stretch": "Stretch the image ({filter}) to {size[0]}x{size[1]}.",
    "none": "Do not scale the image.",
}


def taking_pixels(meanings: Meanings) -> Meanings:
    return {position: one for position, one in meanings.items() if one.takes_pixels}


def net_inputs(sample: Sequence[Tensor], meanings: Meanings | None) -> list[Tensor]:
    """Give the inputs with which the model sees this sample."""
    known = meanings or {}
    return [known[n].feed(x.cpu()) if n in known else x.cpu() for n, x in enumerate(sample)]


def model_inputs(inputs: Sequence[Tensor], meanings: Meanings) -> list[Tensor]:
    """Give the sample that the model sees of these inputs."""
    return [meanings[n].seen(x) if n in meanings else x for n, x in enumerate(inputs)]
