"""Chooses one layer's weights on the chip's grid, so that it gives the wanted outputs."""

from __future__ import annotations

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from ..ir import Grid, Op
from .linear import Linear
from .scheme import Scheme

_MOST_COLUMNS = 9300  # the second moments of more would take gigabytes
_BLOCK = 64
# Few places are easily overfitted. So a pull towards the given weights, as a share of each column's
# variance, grows with the columns per place. Rounding errors are larger, and need less of it.
_LEAST_PULL, _PULL_IN_FIT, _PULL_IN_ROUNDING = 0.0005, 15.0, 0.3
_FEW_COLUMNS = 128  # up to here, a wider search takes little time
_SWEEPS = 4


class Moments:
    """Sums over places of what a layer multiplies, and of what its weights fail to give.

    Matrices are (groups, columns, outputs) here. The bias is one more column, whose input is 1.
    """

    def __init__(self, layer: Linear) -> None:
        self.weights = layer.matrix.mT
        groups, columns, outputs = self.weights.shape
        self.is_fitted = columns <= _MOST_COLUMNS
        self.places = 0
        self.inputs = torch.zeros(groups, 1, columns)
        self.misses = torch.zeros(groups, 1, outputs)
        self.products = torch.zeros(groups, *[columns * self.is_fitted] * 2)
        self.crossed = torch.zeros(groups, columns * self.is_fitted, outputs)

    def add(self, given: Tensor, wanted: Tensor) -> None:
        """Take (columns, places) with the noise of earlier layers, and (outputs, places)."""
        x, y = (t.unflatten(0, (len(self.weights), -1)) for t in (given, wanted))
        missed = y.baddbmm(self.weights.mT, x, alpha=-1)
        self.places += x.shape[2]
        self.inputs += x.sum(2)[:, None]
        self.misses += missed.sum(2)[:, None]
        if self.is_fitted:
            self.products.baddbmm_(x, x.mT)
            self.crossed.baddbmm_(x, missed.mT)


def fit_layer(layer: Linear, sums: Moments, gain: Tensor, scheme: Scheme) -> Op:
    """Fit a layer by ridge least squares, and round it. ``gain`` weighs each output's error."""
    if sums.is_fitted:
        rounded, grid, bias_grid = _fit(sums, gain.reshape(layer.groups, -1), scheme)
    else:
        grid = scheme.weight_grid(sums.weights)
        rounded, bias_grid = grid.round(sums.weights), None
    bias = (sums.misses + sums.inputs @ (sums.weights - rounded)) / sums.places
    bias_grid = bias_grid or scheme.bias_grid(bias)
    bias = bias_grid.stored(bias_grid.round(bias)) if bias_grid else bias
    needed = bias.any() or layer.bias is not None
    return layer.with_values(grid.stored(rounded).mT, bias if needed else None)


def _fit(sums: Moments, gain: Tensor, scheme: Scheme) -> tuple[Tensor, Grid, Grid | None]:
    weights, places = sums.weights, sums.places
    columns = weights.shape[1]
    bias, power = sums.misses / places, sums.products.diagonal(dim1=1, dim2=2) / places
    variance = (power - (sums.inputs[:, 0] / places) ** 2).clamp(min=0)

    def pull(strength: float) -> Tensor:
        share = _LEAST_PULL + strength * columns / places
        floor = 1e-4 * power + 1e-9 * (float(power.mean()) or 1)  # for the sake of float32
        pulls = share * (variance + variance.mean(1, True) / 10) + floor
        return F.pad(pulls, [0, 1], value=1e-3)[:, order] * places

    # The columns whose rounding costs most come last. They are rounded first, so that all the
    # others can make up for it.
    bias_grid = scheme.bias_grid(bias)
    costs = power.mean(0) * scheme.weight_grids(weights)[0].limit ** 2
    order = F.pad(costs, [0, 1], value=bias_grid.limit**2 if bias_grid else 0).argsort(stable=True)
    back = order.argsort()
    products = F.pad(sums.products, [0, 1, 0, 1], value=places)
    products[:, -1, :-1] = products[:, :-1, -1] = sums.inputs[:, 0]
    products = products[:, order].gather(2, order.expand_as(products))
    crossed = F.pad(sums.crossed - sums.inputs.mT @ bias, [0, 0, 0, 1])
    change = _solved(_cholesky(products.clone(), pull(_PULL_IN_FIT)), crossed[:, order])
    best = torch.cat([weights, bias], 1)[:, order] + change
    root = _cholesky(products, pull(_PULL_IN_ROUNDING))

    fitted = best[:, back]
    bias_grid, bias_at = scheme.bias_grid(fitted[:, -1]), int(back[-1])
    candidates = scheme.weight_grids(fitted[:, :-1])
    if columns > _FEW_COLUMNS:
        candidates = _likeliest(candidates, fitted[:, :-1], variance, gain)
    pivots = root.diagonal(dim1=1, dim2=2).clone()
    carry = root.div_(pivots[:, None]).mT
    results = []
    for grid in candidates:
        grids = [bias_grid if column == bias_at else grid for column in range(columns + 1)]
        rounded, errors = _round_in_turn(best, carry, grids)
        losses = (errors * pivots[:, :, None]).square_().sum(1)
        if columns <= _FEW_COLUMNS:
            rounded, losses = _polished(best, rounded, products, grids)
        results.append((float((losses * gain).sum()), rounded, grid))
    _, rounded, grid = min(results, key=lambda result: result[0])
    return rounded[:, back[:-1]], grid, bias_grid


def _polished(
    best: Tensor, rounded: Tensor, products: Tensor, grids: Sequence[Grid | None]
) -> tuple[Tensor, Tensor]:
    """Move one weight at a time while that helps. Give the better of two starts, and its losses.

    Rounding in turn cannot make up for a weight that saturates late, nor leave tiny ones at zero.
    """
    plain = [grid.round(best[:, n]) if grid else best[:, n] for n, grid in enumerate(grids)]
    both, aims = torch.cat([rounded, torch.stack(plain, 1)], 2), best.repeat(1, 1, 2)
    shares, errors = products / products.diagonal(dim1=1, dim2=2)[:, :, None], aims - both
    for _ in range(_SWEEPS):
        for n, grid in enumerate(grids):
            aim = both[:, n] + (shares[:, n, None] @ errors)[:, 0]
            both[:, n] = grid.round(aim) if grid else aim
            errors[:, n] = aims[:, n] - both[:, n]
    first, second = (errors * (products @ errors)).sum(1).chunk(2, 1)
    in_turn, plainly = both.chunk(2, 2)
    return torch.where((first <= second)[:, None], in_turn, plainly), torch.minimum(first, second)


def _cholesky(moments: Tensor, pull: Tensor) -> Tensor:
    """Factor the second moments, with more pull if float32 cannot tell their columns apart."""
    for _ in range(6):
        moments.diagonal(dim1=1, dim2=2).add_(pull)
        root, failed = torch.linalg.cholesky_ex(moments)
        if not failed.any():
            break
        pull = pull * 10
    return torch.as_tensor(root)


def _solved(root: Tensor, right: Tensor) -> Tensor:
    half = torch.linalg.solve_triangular(root, right, upper=False)
    return torch.as_tensor(torch.linalg.solve_triangular(root.mT, half, upper=True))


def _likeliest(grids: Sequence[Grid], weights: Tensor, power: Tensor, gain: Tensor) -> list[Grid]:
    """Keep the two grids on which plain rounding costs least."""

    def cost(grid: Grid) -> float:
        return float(
            (power[:, None] @ (grid.round(weights) - weights).square_() * gain[:, None]).sum()
        )

    return sorted(grids, key=cost)[:2]


def _round_in_turn(
    best: Tensor, carry: Tensor, grids: Sequence[Grid | None]
) -> tuple[Tensor, Tensor]:
    """Round one column at a time, from the last, and pass each error on to the columns before.

    This is Babai's nearest plane. It also gives the errors that could not be passed on.
    """
    rounded, moved, left = torch.empty_like(best), torch.zeros_like(best), torch.empty_like(best)
    for end in range(len(grids), 0, -_BLOCK):
        start = max(end - _BLOCK, 0)
        aims = best[:, start:end].baddbmm(carry[:, start:end, end:], moved[:, end:])
        near = carry[:, start:end, start:end].contiguous()
        parts = (each.split(1, 1) for each in (aims, near, best[:, start:end], moved[:, start:end]))
        steps = zip(*parts, rounded[:, start:end].split(1, 1), grids[start:end], strict=True)
        block = moved[:, start:end]
        for aim, shares, before, move, after, grid in reversed(list(steps)):
            aim.baddbmm_(shares, block)
            torch.sub(before, after.copy_(grid.round(aim) if grid else aim), out=move)
        left[:, start:end] = aims - rounded[:, start:end]
    return rounded, left
