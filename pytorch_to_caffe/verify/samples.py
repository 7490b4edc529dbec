"""Inputs to verify on."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from ..capture.example import Example
from ..diagnostics import VerificationError


def input_samples(samples: int | Sequence[Any], example: Sequence[Tensor]) -> list[list[Tensor]]:
    if isinstance(samples, int):
        generator = torch.Generator().manual_seed(20_171_804)
        found = [[_fresh(tensor.cpu(), generator) for tensor in example] for _ in range(samples)]
    else:
        given = [samples] if isinstance(samples, Tensor) else samples
        found = [_fitted(Example(sample).tensors, example) for sample in given]
    if not found:
        raise VerificationError("Verification needs at least one sample.")
    return found


def _fresh(tensor: Tensor, generator: torch.Generator) -> Tensor:
    """New values from the example's own range, so that ids stay ids and masks stay masks."""

    def shuffled() -> Tensor:
        return tensor.flatten()[torch.randperm(tensor.numel(), generator=generator)].view_as(tensor)

    low, high = tensor.min(), tensor.max()
    if tensor.is_floating_point() and tensor.isfinite().all():
        if low == high:  # the example tells nothing but its size
            return low + (low.abs() / 4 or 1) * torch.randn(tensor.shape, generator=generator)
        if ((tensor > low) & (tensor < high)).any() or low != 0 or high != 1:
            return shuffled().lerp(shuffled(), torch.rand(tensor.shape, generator=generator) / 2)
    elif low == high and not tensor.is_floating_point():
        drawn = torch.randint(
            min(int(low), 0), max(int(high), 0) + 1, tensor.shape, generator=generator
        )
        return drawn.to(tensor.dtype)
    return shuffled()


def _fitted(sample: Sequence[Tensor], example: Sequence[Tensor]) -> list[Tensor]:
    given, wanted = ([tuple(tensor.shape) for tensor in tensors] for tensors in (sample, example))
    if [shape[1:] for shape in given] != [shape[1:] for shape in wanted]:
        raise VerificationError(
            f"A sample has the shapes {given}, and the net takes {wanted}. "
            "Give a list of samples, each one a tensor or a tuple of the net's inputs."
        )
    return [tensor.to(like.dtype) for tensor, like in zip(sample, example, strict=True)]
