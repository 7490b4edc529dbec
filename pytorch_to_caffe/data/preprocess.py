"""How pixels become the model's input. Importing this does not import PyTorch."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, field
from numbers import Integral
from typing import TYPE_CHECKING, Any

from ..diagnostics import ExportError, Flag, Message, Setting

if TYPE_CHECKING:
    from torch import Tensor

_CHOICES = {
    "interpolation": ("nearest", "bilinear", "bicubic", "lanczos"),
    "model_order": ("RGB", "BGR"),
}
_GEOMETRY = ("resize", "crop", "letterbox", "fill", "interpolation")

Size = tuple[int, int]  # height and width


def _field(default: Any, flag: str, metavar: str | None, help: str) -> Any:
    return field(default=default, metadata={"help": help, "flag": Flag((flag,), metavar)})


@dataclass(frozen=True)
class Preprocess:
    """The model sees ``(pixels * scale - mean) / std``, where the net is fed ``pixels``.

    ``mean`` and ``std`` are in the model's channel order. With ``bgr`` the net is fed the reverse.

    The other fields say how an image becomes pixels. They add nothing to the net.
    A size is one number, or a height and a width. Without any, an image is scaled until
    it covers the input, and its centre is cut out. ``letterbox=True`` takes the input's size.
    """

    scale: float = _field(1.0, "--scale", "X", "such as 1/255")
    mean: float | Sequence[float] = _field(0.0, "--mean", "X,...", "one, or one per channel")
    std: float | Sequence[float] = _field(1.0, "--std", "X,...", "one, or one per channel")
    bgr: bool = _field(False, "--bgr", None, "the net is fed the channels in reverse")
    _: KW_ONLY
    resize: int | tuple[int, int] | None = _field(
        None, "--resize", "SIZE", "an image's shorter side, or height and width to stretch to"
    )
    crop: int | tuple[int, int] | None = _field(
        None, "--crop", "SIZE", "cut out an image's centre, after resizing"
    )
    letterbox: int | tuple[int, int] | None = _field(
        None, "--letterbox", "SIZE", "fit the whole image into this size, between grey bars"
    )
    fill: int = _field(114, "--fill", "LEVEL", "the grey of the letterbox's bars, from 0 to 255")
    interpolation: str = _field(
        "bilinear", "--interpolation", "FILTER", "nearest, bilinear, bicubic or lanczos"
    )
    model_order: str = _field(
        "RGB", "--model-order", "ORDER", "RGB or BGR: the colours as the model was trained on them"
    )
    bits: int | None = _field(
        None, "--bits", "N", "the depth of the pixels, from 8 to 16; by default as the scale says"
    )

    def __post_init__(self) -> None:
        resize, crop = _size("resize", self.resize), _size("crop", self.crop)
        if not isinstance(self.letterbox, bool):
            _size("letterbox", self.letterbox)
        if self.letterbox and (resize or crop):
            other = Setting("resize" if resize else "crop")
            raise _bad("letterbox", "keeps the whole image, so it cannot go with ", other, ".")
        if resize and crop and (crop[0] > resize[0] or crop[1] > resize[1]):
            raise _bad("crop", "is larger than ", Setting("resize"), ". Resize to more.")
        if not isinstance(self.fill, Integral) or not 0 <= self.fill <= 255:
            raise _bad("fill", f"must be a grey level from 0 to 255, not {self.fill!r}.")
        if self.bits is not None and not (isinstance(self.bits, Integral) and 8 <= self.bits <= 16):
            raise _bad("bits", f"must be from 8 to 16, not {self.bits!r}.")
        for name, known in _CHOICES.items():
            if (given := getattr(self, name)) not in known:
                raise _bad(name, f"must be one of {', '.join(known)}, not {given!r}.")

    @property
    def size(self) -> Size | None:
        """The height and width that every image ends with, if the fields settle that."""
        stretch = self.resize if isinstance(self.resize, Sequence) else None
        box = None if isinstance(self.letterbox, bool) else self.letterbox
        return _size("size", self.crop or box or stretch)

    @property
    def net_order(self) -> str:
        """The order of colours that the net is fed: RGB or BGR."""
        return self.model_order[::-1] if self.bgr else self.model_order

    @property
    def geometry(self) -> dict[str, Any]:
        """The fields that bring an image to the input's size, unless they are the defaults."""
        return {
            k: getattr(self, k) for k in _GEOMETRY if getattr(self, k) != getattr(Preprocess, k)
        }

    def channel_axis(self, shape: Sequence[int]) -> int:
        """Give 3 for an input of shape (N, H, W, C), and otherwise 1."""
        stated = {len(_numbers(self.mean)), len(_numbers(self.std))} - {1}
        channels = stated or {1, 3}
        return 3 if len(shape) == 4 and shape[3] in channels and shape[1] not in channels else 1

    def seen(self, pixels: Tensor) -> Tensor:
        """Give what the model sees, when the net is fed these pixels."""
        gain, offset = self.gain_and_offset(pixels.shape)
        return (self._reversed(pixels) * gain + offset).float()

    def pixels_for(self, model_input: Tensor) -> Tensor:
        """Give what to feed the net, so that the model inside it sees this."""
        gain, offset = self.gain_and_offset(model_input.shape)
        pixels = ((model_input.cpu().double() - offset) / gain).float()
        # Undoing the normalisation leaves 127.99999 of 128, which a chip would truncate.
        if pixels.allclose(levels := pixels.round(), rtol=0, atol=1e-3) and levels.any():
            pixels = levels
        return self._reversed(pixels)

    def gain_and_offset(self, shape: Sequence[int]) -> tuple[Tensor, Tensor]:
        """The model sees ``pixels * gain + offset``, for an input of this shape.

        Both are float64, in the model's channel order, and broadcast to that shape.
        """
        axis = self.channel_axis(shape)
        channels = shape[axis] if len(shape) > 1 else 0
        mean, std = _numbers(self.mean), _numbers(self.std)
        if not channels or not {len(mean), len(std)} <= {1, channels}:
            raise ExportError(
                f"Preprocess has {len(mean)} means and {len(std)} stds, for an input of shape "
                f"{tuple(shape)}. Give one of each, or one for each channel."
            )
        gain, offset = self.scale / std, -mean / std
        if not (gain.isfinite().all() and gain.all() and offset.isfinite().all()):
            raise ExportError(
                "Preprocess needs finite numbers, and a scale and std other than zero."
            )
        layout = (channels, *[1] * (len(shape) - 1 - axis))
        return gain.expand(channels).reshape(layout), offset.expand(channels).reshape(layout)

    def _reversed(self, pixels: Tensor) -> Tensor:
        return pixels.flip(self.channel_axis(pixels.shape)) if self.bgr else pixels


Preprocessing = Preprocess | Sequence[Preprocess | None]
"""One for the model's images, or one for each input, with None for an input that has none."""


@dataclass(frozen=True)
class Normalization:
    """A net is fed ``(pixels - mean) * scale``, for pixels from 0 to 255."""

    mean: tuple[float, ...]
    scale: tuple[float, ...]
    """``mean`` and ``scale`` have one number per channel, in ``order``."""
    order: str
    """RGB or BGR. It means nothing for one channel."""

    def in_order(self, order: str) -> Normalization:
        """Give the same numbers, for a net that takes its channels in this order."""
        step = 1 if order == self.order else -1
        return Normalization(self.mean[::step], self.scale[::step], order)


def _numbers(given: float | Sequence[float]) -> Tensor:
    import torch

    return torch.as_tensor(given, dtype=torch.float64).flatten()


def _size(name: str, given: Any) -> Size | None:
    if given is None:
        return None
    sides = list(given) if isinstance(given, Sequence) else [given, given]
    whole = all(isinstance(side, Integral) and not isinstance(side, bool) for side in sides)
    if len(sides) != 2 or not whole or min(sides) < 1:
        raise _bad(name, f"must be a number of pixels, or a height and a width, not {given!r}.")
    return int(sides[0]), int(sides[1])


def _bad(name: str, *fault: str | Setting) -> ExportError:
    return ExportError(Message(Setting(name), " ", *fault))
