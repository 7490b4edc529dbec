"""A function as a module, whose parameter names say what its inputs are."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

Draw = Callable[[torch.Generator], Tensor]

IMAGE = (2, 4, 5, 6)


def _normal(*shape: int) -> Draw:
    return lambda generator: 2 * torch.randn(shape, generator=generator)


def _uniform(low: float, high: float, shape: tuple[int, ...] = IMAGE) -> Draw:
    return lambda generator: torch.empty(shape).uniform_(low, high, generator=generator)


def _whole(end: int, *shape: int, dtype: torch.dtype = torch.int64) -> Draw:
    return lambda generator: torch.randint(end, shape, generator=generator).to(dtype)


INPUTS: dict[str, Draw] = {
    **dict.fromkeys(["x", "y", "z"], _normal(*IMAGE)),
    **dict.fromkeys(["mask", "flag"], _whole(2, *IMAGE, dtype=torch.bool)),
    **dict.fromkeys(["seq", "keys"], _normal(2, 4, 6)),
    **dict.fromkeys(["rows", "more"], _normal(4, 6)),
    "gate": _normal(2, 4, 1, 1),
    "vector": _normal(6),
    "video": _normal(2, 4, 3, 5, 6),
    "positive": _uniform(0.2, 4),
    "unit": _uniform(-0.99, 0.99),
    "grid": _uniform(-1.2, 1.2, (2, 3, 4, 2)),
    "ints": _whole(4, *IMAGE),
    "ids": _whole(4, 2, 3),
    "labels": _whole(4, 4),
}


def weight(*shape: int) -> Tensor:
    """The same constant on every call."""
    return (torch.arange(torch.Size(shape).numel()) * 1.7 + 0.5).sin().reshape(shape)


class Sample(torch.nn.Module):
    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__()
        self.function = function

    def forward(self, *inputs: Tensor) -> Any:
        return self.function(*inputs)

    def inputs(self, seed: int = 0) -> tuple[Tensor, ...]:
        generator = torch.Generator().manual_seed(seed)
        parameters = inspect.signature(self.function).parameters.values()
        return tuple(INPUTS[p.name](generator) for p in parameters if p.default is p.empty)
