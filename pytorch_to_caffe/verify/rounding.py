"""Runs PyTorch code as if it rounded differently, to learn which results rest on rounding."""

from __future__ import annotations

import re
import weakref
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

from ..frontend.capture.trace import find
from ..torch_private import DispatchMode, OperatorInfo, has_storage

Args = tuple[Any, ...]

# Operators that two right programs may round differently. Those that only move or pick values do
# not, so that `max_pool(x) == x` and the zeros of a ReLU stay exact.
_INEXACT = re.compile(
    r"conv(?!ert)|mm$|mv$|matmul|dot$|linear|norm|softmax|sum$|mean$|var$|std$|prod$|dist|avg_pool"
    r"|attention|transformer|rnn|lstm|gru|cubic|grid_sampler|lerp|addc|cross|trace"
    r"|::(add|r?sub|mul|div|pow|r?sqrt|reciprocal|exp|log|sigmoid|tanh|erf|gelu|silu|sin|cos)_?$"
)
# Operators that jump although their result is a float. Any other result of floats is a decision.
_STEPS = re.compile(
    r"::(round|floor|ceil|trunc|frac|sign|sgn|remainder|fmod|floor_divide|heaviside|threshold"
    r"|hardshrink|[gl][te]|fake_quantize\w+|_f\w+_fake_quant\w*|_fused_moving_avg_obs\w+)_?$"
)


class Jitter(DispatchMode):
    """Moves the operands of arithmetic by up to ``size`` of themselves, and records each decision.

    A decision is a result that jumps: a comparison, an index or a rounded number. Trials 0 and 1
    move in opposite directions, as do 2 and 3, so one of each pair tips a near tie.
    """

    def __init__(self, size: float, trial: int) -> None:
        super().__init__()
        self.decisions: list[Tensor] = []
        self._seed, self._opposite = divmod(trial, 2)
        self._size = -size if self._opposite else size
        self._made: weakref.WeakSet[torch.UntypedStorage] = weakref.WeakSet()

    def dispatch(self, op: OperatorInfo, args: Args, kwargs: dict[str, Any]) -> Any:
        if op.written:
            if _INEXACT.search(op.name) and self._is_own(args[0]):  # never the model's weights
                args[0].copy_(self._moved(args[0]))
            result = op.run(*args, **kwargs)
        elif op.name == "aten::topk":
            result = self._top_k(*args, **kwargs)
        else:
            result = op.run(*map(self._moved, args) if _INEXACT.search(op.name) else args, **kwargs)
        if not (op.written or op.is_view):
            self._made.update(x.untyped_storage() for x in find(Tensor, result) if has_storage(x))
        self.decisions += [decision.clone() for decision in _decisions(op, args, kwargs, result)]
        return result

    def _is_own(self, operand: Any) -> bool:
        """Tell whether this pass made the memory of an operand."""
        is_stored = isinstance(operand, Tensor) and has_storage(operand)
        return is_stored and operand.untyped_storage() in self._made

    def _moved(self, operand: Any) -> Any:
        """Equal values stay equal, and short numbers such as 0, 0.5 and 255 stay exact."""
        if not isinstance(operand, Tensor) or operand.dtype != torch.float32:
            return operand
        if operand.layout != torch.strided or operand.is_nested:
            return operand
        bits = operand.abs().view(torch.int32)
        mixed = (bits + 7919 * self._seed) * 0x2C1B3C6D
        mixed = (mixed ^ (mixed >> 15)) * 0x297A2D39  # a hash, spread over all of int32
        shift = torch.where(bits & 0xFFF != 0, mixed.float() * (self._size / 2**31), 0)
        return operand * (1 + shift)

    def _top_k(
        self, x: Tensor, k: int, dim: int = -1, largest: bool = True, *_: Any, **__: Any
    ) -> tuple[Tensor, Tensor]:
        """PyTorch leaves open which of several equal values it picks, so any may be."""
        if not x.ndim:
            return x.clone(), x.new_zeros((), dtype=torch.long)
        generator = torch.Generator().manual_seed(self._seed)
        order = torch.randperm(x.shape[dim], generator=generator).to(x.device)
        order = order.flip(0) if self._opposite else order
        values, places = x.index_select(dim, order).sort(dim=dim, descending=largest, stable=True)
        return values.narrow(dim, 0, k).contiguous(), order[places.narrow(dim, 0, k)].contiguous()


class Replay(DispatchMode):
    """Computes as usual, but takes the decisions of another pass."""

    def __init__(self, decisions: list[Tensor]) -> None:
        super().__init__()
        self._decisions = iter(decisions)

    def dispatch(self, op: OperatorInfo, args: Args, kwargs: dict[str, Any]) -> Any:
        result = op.run(*args, **kwargs)
        for own, taken in zip(_decisions(op, args, kwargs, result), self._decisions, strict=False):
            if (own.shape, own.dtype) == (taken.shape, taken.dtype):
                own.copy_(taken)
        return result


def _decisions(
    op: OperatorInfo, args: Args, kwargs: dict[str, Any], result: Any
) -> Iterator[Tensor]:
    from_floats = bool(args) and isinstance(args[0], Tensor) and args[0].is_floating_point()
    if op.is_view or not (from_floats or op.name == "aten::topk"):
        return
    steps = _STEPS.search(op.name) or kwargs.get("rounding_mode")
    for tensor in find(Tensor, result):
        if not tensor.is_quantized and (steps or not tensor.is_floating_point()):
            yield tensor
