"""How pixels become the model's input."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from ..diagnostics.errors import ExportError


@dataclass(frozen=True)
class Preprocess:
    """The model sees ``(pixels * scale - mean) / std``, where the net is fed ``pixels``.

    ``mean`` and ``std`` are in the model's channel order. With ``bgr`` the net is fed the reverse.
    """

    scale: float = 1.0
    mean: float | Sequence[float] = 0.0
    std: float | Sequence[float] = 1.0
    bgr: bool = False

    def pixels_for(self, model_input: Tensor) -> Tensor:
        """What to feed the net, so that the model inside it sees this."""
        gain, offset = self.gain_and_offset(model_input.shape)
        pixels = ((model_input.cpu().double() - offset) / gain).float()
        return pixels.flip(1) if self.bgr else pixels

    def gain_and_offset(self, shape: Sequence[int]) -> tuple[Tensor, Tensor]:
        """The model sees ``pixels * gain + offset``, for an input of this shape.

        Both are float64, in the model's channel order, and shaped ``(channels, 1, ...)``.
        """
        channels = shape[1] if len(shape) > 1 else 0
        mean, std = (
            torch.as_tensor(v, dtype=torch.float64).flatten() for v in (self.mean, self.std)
        )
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
        layout = (channels, *[1] * (len(shape) - 2))
        return gain.expand(channels).reshape(layout), offset.expand(channels).reshape(layout)
