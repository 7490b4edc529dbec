"""Brings an image to the size of the model's input."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from .preprocess import Preprocess, Size

if TYPE_CHECKING:
    from PIL.Image import Image


def scaled_size(original: Size, wanted: Size, preprocess: Preprocess) -> Size:
    """The size of an image after it is resized, and before it is cropped or padded."""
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


def framed(image: Image, scaled: Size, wanted: Size, preprocess: Preprocess) -> Image:
    """Resizes the image, and centres it in a frame that crops or pads it."""
    import PIL.Image

    image = image.resize(scaled[::-1], PIL.Image.Resampling[preprocess.interpolation.upper()])
    level = int(preprocess.fill) if preprocess.letterbox else 0
    frame = PIL.Image.new(image.mode, wanted[::-1], (level,) * len(image.getbands()))
    frame.paste(image, (_margin(scaled[1], wanted[1]), _margin(scaled[0], wanted[0])))
    return frame


def _margin(side: int, frame: int) -> int:
    """An odd pixel goes where torchvision's CenterCrop and YOLO's letterbox put it."""
    return (frame - side) // 2 if side <= frame else -round((side - frame) / 2)
