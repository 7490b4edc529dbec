"""Turns an image into one of the model's inputs."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor

from ..diagnostics import Message, Setting
from .errors import DataError
from .geometry import framed, scaled_size
from .images import read_image
from .preprocess import Preprocess, Size

if TYPE_CHECKING:
    from PIL.Image import Image

_MOST_PIXELS = 2**27  # an image of one row would otherwise be resized to gigabytes
_NARROW = (torch.bool, torch.int8)
_BRIGHT = 16  # an example with larger values than this is taken to hold raw pixels
_TO_UNIT_RANGE = Message(Setting("scale"), " to 1/255.")


@dataclass(frozen=True)
class Photographs:
    """Images with their own ``Preprocess``, which stays out of the net.

    Give this wherever samples are taken, when the net should take just what the model takes.
    ``source`` is a folder, an image, a text file that lists images, or a list of those.
    """

    source: str | os.PathLike[str] | Iterable[Any]
    preprocess: Preprocess

    def __post_init__(self) -> None:
        if not isinstance(self.preprocess, Preprocess):
            raise DataError("Photographs takes a folder and a pytorch_to_caffe.Preprocess.")


class ImageInput:
    """An input of the model that images are read for."""

    def __init__(self, example: Tensor, preprocess: Preprocess | None) -> None:
        shape = tuple(example.shape)
        if len(shape) != 4 or not {shape[1], shape[3]} & {1, 3}:
            raise DataError(
                f"Images need an input of shape (N, C, H, W) or (N, H, W, C) with 1 or 3 "
                f"channels, and the model takes {shape}. Give a list of tensors instead."
            )
        if example.dtype in _NARROW:
            raise DataError(
                f"An input of {example.dtype} cannot hold pixels. Give tensors instead."
            )
        self._example, self._is_stated = example, preprocess is not None
        self._channels_last = shape[1] not in (1, 3)
        self.channels = shape[3] if self._channels_last else shape[1]
        self.size: Size = (shape[1], shape[2]) if self._channels_last else (shape[2], shape[3])
        self.preprocess = preprocess or Preprocess(1 / 255 if example.is_floating_point() else 1)
        self._gain, self._offset = self.preprocess.gain_and_offset((1, self.channels, *self.size))
        self._check_size()
        self._check_scale()

    def image(self, path: Path) -> Image:
        """Upright and at the input's size, in RGB or grey."""
        image = read_image(path, grey=self.channels == 1)
        scaled = scaled_size((image.height, image.width), self.size, self.preprocess)
        height, width = map(max, scaled, self.size)
        if height * width > _MOST_PIXELS:
            raise DataError(
                f"The image {path} would be enlarged to {height}x{width} pixels, which "
                "is too many. Remove it, or choose a smaller size or a letterbox."
            )
        return framed(image, scaled, self.size, self.preprocess)

    def pixels(self, path: Path, order: str) -> Tensor:
        """As uint8 of shape (C, H, W), with the colours in this order."""
        planes = torch.from_numpy(np.atleast_3d(np.array(self.image(path)))).permute(2, 0, 1)
        return (planes.flip(0) if order == "BGR" else planes).contiguous()

    def read(self, path: Path) -> Tensor:
        """What the model sees, as a batch of one."""
        seen = self.pixels(path, self.preprocess.model_order) * self._gain + self._offset
        return (seen.permute(1, 2, 0) if self._channels_last else seen)[None]

    def doubts(self) -> Iterator[str]:
        """Images in the wrong range ruin a calibration, and nothing else would show it."""
        if not self._example.is_floating_point():
            return
        is_raw = (self._gain == 1).all() and not self._offset.any()
        if not self._is_stated:
            yield Message(
                "No preprocessing was given, so the model sees images as values from 0 to 1. "
                "If it was trained on another range, give its ",
                Message.joined(", ", (Message(Setting(name)) for name in ("scale", "mean", "std"))),
                ".",
            )
        elif is_raw and self._example.abs().max() < _BRIGHT:
            yield Message(
                "The preprocessing has no scale, so the model sees images as values from "
                "0 to 255. If it was trained on 0 to 1, set ",
                _TO_UNIT_RANGE,
            )

    def _check_size(self) -> None:
        stated, resize = self.preprocess.size, self.preprocess.resize
        takes = "the model takes {}x{} (height by width)".format(*self.size)
        if stated and stated != self.size:
            raise DataError(
                f"The preprocessing makes images of {stated[0]}x{stated[1]}, and {takes}. "
                "Give both the same size."
            )
        if isinstance(resize, int) and resize < max(self.size):
            raise DataError(
                f"The preprocessing resizes the shorter side to {resize}, and {takes}, so some "
                "images would not cover it. Resize to a height and a width, or to more."
            )

    def _check_scale(self) -> None:
        stated = self.preprocess
        numbers = np.concatenate([np.ravel(stated.mean), np.ravel(stated.std)])
        if stated.scale == 1 and ((numbers > 0) & (numbers < 1)).any():
            fault = "The mean and std are for values from 0 to 1, but pixels run to 255. Set "
            raise DataError(Message(fault, _TO_UNIT_RANGE))
