"""Fits a sum of ReLUs to a function, for each channel, by weighted least squares."""

from __future__ import annotations

from typing import NamedTuple

import torch
from torch import Tensor

from .least_squares import distinct_channels, pooled, refined, solved

_CANDIDATES = torch.linspace(-2.7, 2.7, 55, dtype=torch.float64).sinh()  # knots from -7.4 to 7.4
_SWEEPS = 3


class ReluSum(NamedTuple):
    """``offset + sum(slopes * relu(x - knots))``, with one row per channel.

    The first knot is the lowest. Each later term's slope has one sign in all channels.
    """

    offset: Tensor
    slopes: Tensor
    knots: Tensor

    def __call__(self, x: Tensor) -> Tensor:
        terms = self.slopes[:, None] * (x[..., None] - self.knots[:, None]).relu()
        return self.offset + terms.sum(-1)

    def error(self, x: Tensor, y: Tensor, weights: Tensor) -> Tensor:
        return (weights * (self(x) - y) ** 2).sum(-1)


def fit_relus(x: Tensor, y: Tensor, weights: Tensor, terms: int) -> ReluSum:
    """Fit ``y`` at the points ``x``. All three have the shape (channels, points)."""
    shared, count = _search_knots(*pooled(x, y, weights), terms), distinct_channels(x, y, weights)
    start = ReluSum(*(part.expand(count, -1) for part in shared))
    fit = _refine(start, x[:count], y[:count], weights[:count])
    return ReluSum(*(part.expand(len(x), -1) for part in fit))


def _search_knots(x: Tensor, y: Tensor, weights: Tensor, terms: int) -> ReluSum:
    """Find one fit for all channels, by trying every candidate for one knot at a time."""
    knots = _CANDIDATES[:0]
    for turn in range(terms * (1 + _SWEEPS)):
        others = knots if turn < terms else knots[1:]  # first add knots, then move the oldest
        trials = torch.cat([others.expand(len(_CANDIDATES), -1), _CANDIDATES[:, None]], 1)
        fits = _fit_slopes(trials, x, y, weights)
        best = int(fits.error(x, y, weights).argmin())
        knots = trials[best]
    return _fit_slopes(knots.sort().values[None], x, y, weights)


def _fit_slopes(knots: Tensor, x: Tensor, y: Tensor, weights: Tensor) -> ReluSum:
    terms = (x[:, None] - knots[:, None]).relu()
    solution = solved(torch.cat([torch.ones_like(terms[..., :1]), terms], -1), y, weights, 1e-9)
    return ReluSum(solution[:, :1], solution[:, 1:], knots)


def _refine(fit: ReluSum, x: Tensor, y: Tensor, weights: Tensor) -> ReluSum:
    """Move each channel's own slopes and knots."""
    signs, sizes = torch.where(fit.slopes[:1, 1:] < 0, -1.0, 1.0), [part.shape[1] for part in fit]

    def curve(parameters: Tensor) -> tuple[Tensor, Tensor]:
        trial = ReluSum(*parameters.split(sizes, 1))
        past = x[..., None] - trial.knots[:, None]
        by_knot = -trial.slopes[:, None] * (past > 0)
        return trial(x), torch.cat([torch.ones_like(past[..., :1]), past.relu(), by_knot], -1)

    def held(parameters: Tensor) -> Tensor:
        offset, slopes, knots = parameters.split(sizes, 1)
        later = (slopes[:, 1:] * signs).relu() * signs
        return torch.cat([offset, slopes[:, :1], later, knots.maximum(knots[:, :1])], 1)

    best, _ = refined(curve, torch.cat(fit, 1), y, weights, held)
    return ReluSum(*best.split(sizes, 1))
