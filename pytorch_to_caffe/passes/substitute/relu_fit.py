"""Fits a sum of ReLUs to a function, for each channel, by weighted least squares."""

from __future__ import annotations

from typing import NamedTuple

import torch
from torch import Tensor

_CANDIDATES = torch.linspace(-2.7, 2.7, 55, dtype=torch.float64).sinh()  # knots from -7.4 to 7.4
_SWEEPS, _STEPS = 3, 20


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
    pooled = weights.mean(0)
    x_all, y_all = ((weights * values).mean(0) / pooled.clamp(min=1e-300) for values in (x, y))
    shared = _search_knots(x_all, y_all, pooled, terms)
    alike = all((rows == rows[:1]).all() for rows in (x, y, weights))  # as without samples
    count = 1 if alike else len(x)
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
    solution = _solve(torch.cat([torch.ones_like(terms[..., :1]), terms], -1), y, weights, 1e-9)
    return ReluSum(solution[:, :1], solution[:, 1:], knots)


def _refine(fit: ReluSum, x: Tensor, y: Tensor, weights: Tensor) -> ReluSum:
    """Move each channel's own slopes and knots, by the Levenberg-Marquardt method."""
    signs = torch.where(fit.slopes[:1, 1:] < 0, -1.0, 1.0)
    error, damping = fit.error(x, y, weights), torch.full((len(x), 1, 1), 1e-3, dtype=x.dtype)
    for _ in range(_STEPS):
        past = x[..., None] - fit.knots[:, None]
        by_knot = -fit.slopes[:, None] * (past > 0)
        jacobian = torch.cat([torch.ones_like(past[..., :1]), past.relu(), by_knot], -1)
        step = _solve(jacobian, y - fit(x), weights, damping)
        moves = step.split([part.shape[1] for part in fit], 1)
        offset, slopes, knots = (part + move for part, move in zip(fit, moves, strict=True))
        slopes[:, 1:] = (slopes[:, 1:] * signs).relu() * signs
        trial = ReluSum(offset, slopes, knots.maximum(knots[:, :1]))
        better = (trial_error := trial.error(x, y, weights)) < error
        fit = ReluSum(
            *(new.where(better[:, None], old) for new, old in zip(trial, fit, strict=True))
        )
        error = trial_error.where(better, error)
        damping = damping * torch.where(better, 0.3, 5.0)[:, None, None]
    return fit


def _solve(columns: Tensor, y: Tensor, weights: Tensor, damping: Tensor | float) -> Tensor:
    weighted = (columns * weights[..., None]).mT
    normal = weighted @ columns + damping * torch.eye(columns.shape[-1], dtype=columns.dtype)
    return torch.linalg.solve(normal, weighted @ y[..., None])[..., 0]
