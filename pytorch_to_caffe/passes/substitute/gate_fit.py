"""Fits a sum of hard sigmoids to a function, for each channel, by weighted least squares."""

from __future__ import annotations

from typing import NamedTuple

import torch
from torch import Tensor

from .least_squares import distinct_channels, pooled, refined

_REACHES = {1: (2.6,), 2: (1.5, 3.8), 3: (1.1, 2.5, 4.6)}  # half of each ramp, for a sigmoid
_STEEPNESS = (0.5, 1.0, 2.0)  # a tanh is twice as steep


class GateSum(NamedTuple):
    """``g = sum(relu6(slopes * x + shifts))``, with one row per channel.

    It stands for ``(scale * x + offset) * g`` where ``x`` gates itself, and otherwise for
    ``scale * g + offset``.
    """

    scale: Tensor
    offset: Tensor
    slopes: Tensor
    shifts: Tensor


def fit_gates(
    x: Tensor, y: Tensor, weights: Tensor, gates: int, is_self_gated: bool
) -> tuple[GateSum, float]:
    """Fit ``y`` at the points ``x``, all of the shape (channels, points). Also give the error.

    The error is a share of the variance of ``y``.
    """
    x_all, y_all, shared = pooled(x, y, weights)
    far, (lowest, highest) = x[0, -1], y[0, [0, -1]]  # where it is flat or straight
    height, bottom = (highest / far, 0) if is_self_gated else (highest - lowest, lowest)
    starts = x.new_tensor(
        [
            [height / (6 * gates), bottom, *(3 * steep / r for r in _REACHES[gates]), *[3] * gates]
            for steep in _STEEPNESS
        ]
    )
    tried, errors = _refine(starts, x_all, y_all, shared, is_self_gated)
    count = distinct_channels(x, y, weights)
    start = tried[errors.argmin()].expand(count, -1)
    best, errors = _refine(start, x[:count], y[:count], weights[:count], is_self_gated)
    variance = (weights * (y - (weights * y).sum(1, True)) ** 2).sum(1).mean()
    return _parts(best.expand(len(x), -1)), float(errors.mean() / variance)


def _parts(parameters: Tensor) -> GateSum:
    return GateSum(parameters[:, :1], parameters[:, 1:2], *parameters[:, 2:].chunk(2, 1))


def _refine(
    start: Tensor, x: Tensor, y: Tensor, weights: Tensor, is_self_gated: bool
) -> tuple[Tensor, Tensor]:
    def curve(parameters: Tensor) -> tuple[Tensor, Tensor]:
        scale, offset, slopes, shifts = _parts(parameters)
        ramps = slopes[:, None] * x[..., None] + shifts[:, None]
        gate, factor = ramps.clamp(0, 6).sum(-1), scale * x + offset if is_self_gated else scale
        by_shift = factor[..., None] * ((ramps > 0) & (ramps < 6))
        outer = (gate * x, gate) if is_self_gated else (gate, torch.ones_like(gate))
        values = factor * gate if is_self_gated else factor * gate + offset
        return values, torch.cat([torch.stack(outer, -1), by_shift * x[..., None], by_shift], -1)

    # A gate's layer has one grid for all channels, so these must stay within reach of each other.
    ends = torch.stack([start / 2, start * 2])
    low, high = ends.amin(0), ends.amax(0)
    for bounds, sign in ((low, -1), (high, 1)):
        _parts(bounds).offset.fill_(sign * torch.inf)
        _parts(bounds).shifts.fill_(3 + sign * 9)
    return refined(curve, start, y, weights, lambda parameters: parameters.clamp(low, high))
