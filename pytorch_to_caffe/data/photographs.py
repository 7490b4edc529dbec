"""Turns an image into the pixels of one of the model's inputs."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ..diagnostics import Message, Setting
from .errors import DataError
from .images import read_image
from .limits import MOST_PIXELS, gathered
from .meaning import Meaning
from .preprocess import Preprocess, Preprocessing

_NARROW = (torch.bool, torch.int8)


@dataclass(frozen=True)
class Photographs:
    """Images with their own ``Preprocess``, which stays out of the net.

    Give this wherever samples are taken, when the net should take just what the model takes.
    ``source`` is a folder, an image, a text file that lists images, or a list of those.
    """

    source: str | os.PathLike[str] | Iterable[Any]
    preprocess: Preprocessing

    def __post_init__(self) -> None:
        if not isinstance(self.preprocess, Preprocess | list | tuple):
            raise DataError("Photographs takes a folder and a pytorch_to_caffe.Preprocess.")
        if isinstance(self.source, Iterator):  # such as a glob, which can be read only once
            object.__setattr__(self, "source", gathered(self.source))


@dataclass(frozen=True, eq=False)
class Frame:
    """An image that is decoded, upright and at the input's size."""

    path: Path
    pixels: NDArray[Any]
    """Of shape (H, W, C), in RGB or grey. They are uint8, or uint16 for a deep image."""

    @classmethod
    def read(cls, path: Path, meaning: Meaning) -> Frame:
        stated, size = meaning.preprocess, meaning.size
        image = read_image(path, meaning.channels == 1, meaning.white, stated.bits is not None)
        _, scaled, top, left = meaning.placement((image.height, image.width))
        height, width = map(max, scaled, size)
        # An image of one row would be resized to gigabytes.
        if height * width > MOST_PIXELS:
            raise DataError(
                f"The image {path} would be enlarged to {height}x{width} pixels, which "
                "is too many. Remove it, or choose a smaller size or a letterbox."
            )
        import PIL.Image

        image = image.resize(scaled[::-1], PIL.Image.Resampling[stated.interpolation.upper()])
        frame = PIL.Image.new(image.mode, size[::-1], (meaning.fill,) * len(image.getbands()))
        frame.paste(image, (left, top))
        pixels = np.atleast_3d(np.array(frame))
        if meaning.white > 255:
            pixels = pixels.round().clip(0, meaning.white).astype(np.uint16)
        return cls(path, np.broadcast_to(pixels, (*size, meaning.channels)))

    def planes(self, order: str) -> Tensor:
        """Give the pixels in the shape (C, H, W), with the colours in this order."""
        planes = np.moveaxis(self.pixels[..., :: -1 if order == "BGR" else 1], 2, 0)
        dtype = np.uint8 if planes.dtype == np.uint8 else np.int32
        return torch.from_numpy(planes.astype(dtype).copy())

    def seen(self, meaning: Meaning) -> Tensor:
        """Give what the model sees, as a batch of one."""
        gain, offset = meaning.preprocess.gain_and_offset(meaning.shape)
        pixels = self.planes(meaning.preprocess.model_order)[None].movedim(1, meaning.axis)
        return pixels * gain + offset


def check_takes_images(meaning: Meaning, example: Tensor) -> None:
    """Refuse an input that images cannot be read for."""
    if not meaning.is_image:
        raise DataError(
            "Images need an input of shape (N, C, H, W) or (N, H, W, C) with 1 or 3 "
            f"channels, and the model takes {meaning.shape}. Give a list of tensors instead."
        )
    if example.dtype in _NARROW or (example.dtype == torch.uint8 and meaning.white > 255):
        raise DataError(f"An input of {example.dtype} cannot hold pixels. Give tensors instead.")
    stated, resize = meaning.preprocess.size, meaning.preprocess.resize
    takes = "the model takes {}x{} (height by width)".format(*meaning.size)
    if stated and stated != meaning.size:
        raise DataError(
            f"The preprocessing makes images of {stated[0]}x{stated[1]}, and {takes}. "
            "Give both the same size."
        )
    if isinstance(resize, int) and resize < max(meaning.size):
        raise DataError(
            f"The preprocessing resizes the shorter side to {resize}, and {takes}, so some "
            "images would not cover it. Resize to a height and a width, or to more."
        )
    if meaning.white == 1:
        fault = "The mean and std are for values from 0 to 1, but pixels run to 255. Set "
        raise DataError(Message(fault, Setting("scale"), " to 1/255."))
