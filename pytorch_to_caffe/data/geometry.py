"""Where an image lies in the model's input, and the way back."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from torch import Tensor

from .preprocess import Preprocess, Size


class Placement(NamedTuple):
    """An image of the size ``original`` is resized to ``scaled``, and its corner is put at
    ``top`` and ``left`` of the input. Those are negative where it is cropped.
    """

    original: Size
    scaled: Size
    top: int
    left: int

    @classmethod
    def of(cls, original: Size, wanted: Size, preprocess: Preprocess) -> Placement:
        scaled = _scaled_size(original, wanted, preprocess)
        return cls(original, scaled, *map(_margin, scaled, wanted))

    def to_frame(self, boxes: Tensor) -> Tensor:
        """Map boxes ``(..., 4)``, as x1, y1, x2, y2 in the input's pixels, into the original."""
        corner = boxes.new_tensor([self.left, self.top] * 2)
        original, scaled = (boxes.new_tensor(x[::-1] * 2) for x in (self.original, self.scaled))
        return ((boxes - corner) * original / scaled).clamp(min=0).minimum(original)


def _scaled_size(original: Size, wanted: Size, preprocess: Preprocess) -> Size:
    resize = preprocess.resize
    if isinstance(resize, Sequence):
        return resize[0], resize[1]
    height, width = original
    if resize:  # rounded down, as torchvision does
        return resize * height // min(original), resize * width // min(original)
    if preprocess.crop:
        return original
    factor = (min if preprocess.letterbox else max)(wanted[0] / height, wanted[1] / width)
    return max(round(height * factor), 1), max(round(width * factor), 1)


def _margin(side: int, frame: int) -> int:
    """An odd pixel goes where torchvision's CenterCrop and YOLO's letterbox put it."""
    return (frame - side) // 2 if side <= frame else -round((side - frame) / 2)
