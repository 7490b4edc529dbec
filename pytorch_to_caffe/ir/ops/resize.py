"""Resampling, as ``F.interpolate`` does it."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, ClassVar

import torch
import torch.nn.functional as F
from torch import Tensor

from ...diagnostics.limits import check_helper
from ..bounds import Bounds
from ..op import Unweighted
from ..shapes import Shape, resized

_ATEN = {
    "nearest": "upsample_nearest{rank}d",
    "nearest-exact": "_upsample_nearest_exact{rank}d",
    "linear": "upsample_{prefix}linear{rank}d",
    "cubic": "upsample_bicubic2d",
    "linear-antialias": "_upsample_bilinear2d_aa",
    "cubic-antialias": "_upsample_bicubic2d_aa",
    "lanczos-antialias": "_upsample_lanczos2d_aa",
}
_MOST_OVERSHOOT = 1.0  # the sum of a kernel's negative weights, over both axes


def aten_operator(mode: str, rank: int) -> str:
    """Name the ATen operator that resizes this many axes in this mode."""
    return _ATEN[mode].format(rank=rank, prefix=("", "bi", "tri")[rank - 1])


class Resize(Unweighted):
    """Resizes the last axes to ``size``."""

    is_continuous = True
    MODES: ClassVar[tuple[str, ...]] = tuple(_ATEN)

    mode: str
    """One of ``MODES``, or "area" for adaptive average pooling."""
    size: Shape
    align_corners: bool = False
    scales: tuple[float | None, ...] = ()
    """The model's scale factor per axis, if it maps positions by that and not by the sizes."""

    def infer(self, x: Shape) -> Shape:
        return (*x[: -len(self.size)], *self.size)

    def run(self, x: Tensor) -> Tensor:
        return self._resampled(x, self.size, self._scales)

    def keeps_samples_apart(self, x: Shape) -> bool:
        return len(x) > len(self.size)

    def repeats(self, x: Shape) -> Shape | None:
        """Find how often a feature map's rows and columns are repeated, if nothing else happens."""
        if (len(x), len(self.size)) != (4, 2):
            return None
        for place, (inputs, outputs, scale) in enumerate(self._axes(x)):
            if outputs % inputs:
                return None
            if self.mode.startswith("nearest"):
                repeated = torch.arange(inputs).repeat_interleave(outputs // inputs)
                if not torch.equal(self.sources(place, inputs), repeated):
                    return None
            elif self.mode != "area" and not _is_trivial(inputs, outputs, scale):
                return None
        return tuple(outputs // inputs for inputs, outputs, _ in self._axes(x))

    def is_bilinear(self, x: Shape) -> bool:
        """Tell whether a feature map is resized bilinearly by its sizes, at half-pixel centres."""

        def is_standard(inputs: int, outputs: int, scale: float | None) -> bool:
            by_sizes = scale is None or math.isclose(scale * inputs, outputs)
            linear = self.mode == "linear" or (self.mode == "linear-antialias" and outputs > inputs)
            return linear and by_sizes and not self.align_corners

        axes = self._axes(x)
        is_feature_map = (len(x), len(self.size)) == (4, 2)
        return is_feature_map and all(is_standard(*axis) or _is_trivial(*axis) for axis in axes)

    def sources(self, place: int, inputs: int) -> Tensor:
        """Find the input position that each output of one resized axis takes, in a nearest mode."""
        return self._response(place, torch.arange(inputs, dtype=torch.float64)[None])[0].long()

    def matrix(self, place: int, inputs: int) -> Tensor:
        """Compute the matrix of shape (outputs, inputs) that resamples one resized axis."""
        check_helper(inputs, self.size[place])
        return self._response(place, torch.eye(inputs)).T.contiguous()

    def reach(self, place: int, inputs: int) -> Tensor:
        """Mark the entries of ``matrix`` that PyTorch multiplies by, even if they are zero."""
        return self._response(place, torch.full((inputs,), math.nan).diag()).T.isnan()

    @property
    def _scales(self) -> tuple[float | None, ...]:
        return self.scales or (None,) * len(self.size)

    def _axes(self, x: Shape) -> list[tuple[int, int, float | None]]:
        return list(zip(x[-len(self.size) :], self.size, self._scales, strict=True))

    def _response(self, place: int, lines: Tensor) -> Tensor:
        """Resample each row of ``lines`` as PyTorch resamples one of the resized axes."""
        (count, inputs), rank = lines.shape, len(self.size)
        probe = lines.reshape(1, count, *resized((1,) * rank, place, inputs))
        probe = probe.expand(1, count, *resized((2,) * rank, place, inputs))
        scales = [scale if other == place else None for other, scale in enumerate(self._scales)]
        response = self._resampled(probe, resized((2,) * rank, place, self.size[place]), scales)
        return response.movedim(2 + place, 2).reshape(count, self.size[place], -1)[:, :, 0]

    def _resampled(self, x: Tensor, size: Shape, scales: Sequence[float | None]) -> Tensor:
        if self.mode == "area":
            return getattr(F, f"adaptive_avg_pool{len(size)}d")(x, size)
        corners = [] if self.mode.startswith("nearest") else [self.align_corners]
        operator = getattr(torch.ops.aten, aten_operator(self.mode, len(size)))
        return operator.default(x, size, *corners, *scales)

    def bounds(self, x: Bounds, **_: Any) -> Bounds:
        if not self.mode.startswith(("cubic", "lanczos")):
            return x
        overshoot = (x.high - x.low) * _MOST_OVERSHOOT
        return x.plus(Bounds.around_zero(overshoot))


def _is_trivial(inputs: int, outputs: int, scale: float | None) -> bool:
    """Tell whether an axis comes out the same in every mode: its size is 1, or stays."""
    return inputs == 1 or (inputs == outputs and scale in (None, 1))
