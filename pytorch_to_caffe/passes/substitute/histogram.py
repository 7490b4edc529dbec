"""Where the values of each channel lie."""

from __future__ import annotations

import math

import torch
from torch import Tensor

BINS = 96
_REACH = math.asinh(128)  # bins are narrow near zero, where activations bend
_MOST_PER_CHANNEL = 1024  # values that one batch adds
_USUAL_SPREAD, _USUAL_RANGE = 2.0, 8.0
_FLOOR = 0.02  # the share of the weight that goes to values which no sample showed


class Histogram:
    """Counts per channel, with the mean of each bin. Its memory does not grow with the samples."""

    def __init__(self, channels: int) -> None:
        self._counts = torch.zeros(channels, BINS, dtype=torch.float64)
        self._sums = torch.zeros_like(self._counts)

    def add(self, rows: Tensor) -> None:
        """Count values of shape (channels, count)."""
        if rows.shape[1] > _MOST_PER_CHANNEL:  # an irrational step never follows the pixel grid
            steps = torch.arange(_MOST_PER_CHANNEL, dtype=torch.float64) * (math.sqrt(5) - 1) / 2
            rows = rows[:, (steps % 1 * rows.shape[1]).long()]
        values = rows.float().nan_to_num(0.0, 0.0, 0.0)
        size = values.abs()
        asinh = (size + (size * size + 1).sqrt()).log().copysign(values)  # PyTorch's own is slow
        bins = ((asinh / _REACH + 1) * BINS / 2).clamp(0, BINS - 1).long()
        self._counts.scatter_add_(1, bins, self._counts.new_ones(()).expand(bins.shape))
        self._sums.scatter_add_(1, bins, values.double())

    def points(self) -> tuple[Tensor, Tensor]:
        """Give a value and a weight for each bin of each channel. A channel's weights add to 1.

        Without samples, the values are taken as normal with a spread of 2, within -8 to 8.
        """
        edges = torch.linspace(-_REACH, _REACH, BINS + 1, dtype=torch.float64).sinh()
        centres, widths = (edges[1:] + edges[:-1]) / 2, edges.diff()
        usual = widths * (-((centres / _USUAL_SPREAD) ** 2) / 2).exp()
        anywhere = widths * (centres.abs() < _USUAL_RANGE)
        seen = self._counts if self._counts.any() else usual.expand_as(self._counts)
        weights = (1 - _FLOOR) * seen / seen.sum(1, True) + _FLOOR * anywhere / anywhere.sum()
        return torch.where(self._counts > 0, self._sums / self._counts, centres), weights
