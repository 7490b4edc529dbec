"""Weighted least squares, for many small problems at once: one for each channel."""

from __future__ import annotations

from collections.abc import Callable

import torch
from torch import Tensor

_STEPS = 14

Curve = Callable[[Tensor], tuple[Tensor, Tensor]]
"""Takes (channels, parameters). Gives the values at each point, and their slopes by parameter."""


def solved(columns: Tensor, y: Tensor, weights: Tensor, damping: Tensor | float) -> Tensor:
    """Find the factors of the columns whose sum comes closest to ``y``."""
    weighted = (columns * weights[..., None]).mT
    normal = weighted @ columns + damping * torch.eye(columns.shape[-1], dtype=columns.dtype)
    return torch.linalg.solve(normal, weighted @ y[..., None])[..., 0]


def refined(
    curve: Curve, start: Tensor, y: Tensor, weights: Tensor, held: Callable[[Tensor], Tensor]
) -> tuple[Tensor, Tensor]:
    """Improve the parameters by the Levenberg-Marquardt method. Give them with their errors.

    ``held`` moves parameters back to where they are allowed.
    """

    def error_of(values: Tensor) -> Tensor:
        return (weights * (values - y) ** 2).sum(-1)

    best, (values, slopes) = start, curve(start)
    error, damping = error_of(values), start.new_full((len(start), 1, 1), 1e-3)
    for _ in range(_STEPS):
        trial = held(best + solved(slopes, y - values, weights, damping))
        new_values, new_slopes = curve(trial)
        better = (new_error := error_of(new_values)) < error
        best, error = trial.where(better[:, None], best), new_error.where(better, error)
        values[better], slopes[better] = new_values[better], new_slopes[better]
        damping = damping * torch.where(better, 0.3, 5.0)[:, None, None]
    return best, error


def pooled(x: Tensor, y: Tensor, weights: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Join the points of all channels, bin by bin."""
    shared = weights.mean(0)
    x_all, y_all = ((weights * values).mean(0) / shared.clamp(min=1e-300) for values in (x, y))
    return x_all, y_all, shared


def distinct_channels(x: Tensor, y: Tensor, weights: Tensor) -> int:
    """Count the channels that need a fit of their own. Without samples, all are alike."""
    return 1 if all((rows == rows[:1]).all() for rows in (x, y, weights)) else len(x)
