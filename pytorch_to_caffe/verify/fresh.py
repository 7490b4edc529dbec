"""Draws new inputs that resemble the example."""

from __future__ import annotations

import torch
from torch import Generator, Tensor


def _mixed(tensor: Tensor, generator: Generator) -> Tensor:
    """New values from the example's own range, so that ids stay ids and masks stay masks."""

    def shuffled() -> Tensor:
        return tensor.flatten()[torch.randperm(tensor.numel(), generator=generator)].view_as(tensor)

    low, high = tensor.min(), tensor.max()
    if tensor.is_floating_point() and tensor.isfinite().all():
        if low == high:  # the example tells nothing but its size and its sign
            noise = torch.randn(tensor.shape, generator=generator, dtype=tensor.dtype)
            return low * (noise / 4).exp() if low else noise
        if ((tensor > low) & (tensor < high)).any() or low != 0 or high != 1:
            return shuffled().lerp(shuffled(), _uniform(tensor, generator) / 2)
    elif low == high and not tensor.is_floating_point():
        drawn = torch.randint(
            min(int(low), 0), max(int(high), 0) + 1, tensor.shape, generator=generator
        )
        return drawn.to(tensor.dtype)
    return shuffled()


def _smaller(tensor: Tensor, generator: Generator) -> Tensor:
    """Each value shrinks a little, and stays in its place. All zeros grow into the range 0 to 1."""
    if not tensor.is_floating_point():
        return tensor
    factors = 1 - _uniform(tensor, generator) / 4
    return tensor * factors if tensor.any() else 1 - factors


def _larger(tensor: Tensor, generator: Generator) -> Tensor:
    return tensor * (1 + _uniform(tensor, generator) / 4) if tensor.is_floating_point() else tensor


def _uniform(tensor: Tensor, generator: Generator) -> Tensor:
    return torch.rand(tensor.shape, generator=generator, dtype=tensor.dtype)


DRAWS = (_mixed, _smaller, _larger)
"""The boldest comes first. The others serve a model whose domain it leaves."""
