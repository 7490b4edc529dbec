"""Makes inputs that differ from the example, for the passes that test a suspicion."""

from __future__ import annotations

from collections.abc import Sequence

import torch
from torch import Tensor


def noise_like(tensor: Tensor) -> Tensor:
    """Draw normal noise of the tensor's scale. The same tensor always gives the same noise."""
    noise = torch.randn(tensor.shape, generator=torch.Generator().manual_seed(tensor.numel()))
    scale = float(tensor.nan_to_num(0, 0, 0).abs().mean()) if tensor.numel() else 0
    return (noise * (scale or 1)).to(tensor)


def other_inputs(inputs: Sequence[Tensor]) -> list[Tensor]:
    """Change every input. Integers may be indices, so they stay near the example's."""
    return [noise_like(t) if t.is_floating_point() else (t.long() - 1).abs().to(t) for t in inputs]


def telling_inputs(inputs: Sequence[Tensor]) -> list[Tensor]:
    """Change only what would hide a difference: a first input of one sign, or a mask of one value.

    An input that needs no change is returned itself.
    """
    first, *rest = [t if t.is_floating_point() else _padded(t) for t in inputs]
    if first.is_floating_point() and not first.min() < 0 < first.max():
        first = noise_like(first)
    return [first, *rest]


def _padded(tensor: Tensor) -> Tensor:
    """End each row with padding: 0 after other numbers, and 1 after zeros."""
    if tensor.ndim < 2 or tensor.shape[-1] < 2:
        return tensor
    padded = tensor.clone()
    padded[..., -1] = tensor[..., 0] == 0
    return tensor if torch.equal(padded, tensor) else padded
