"""The example inputs: their nesting, and which of their leaves are tensors."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..diagnostics import ExportError, Unsupported
from ..diagnostics.limits import check_blob
from .torch_private import tree_flatten, tree_unflatten
from .trace import find


class Example:
    """``tensors`` become the net's inputs. Every other leaf is frozen into the net."""

    def __init__(self, args: Any, kwargs: dict[str, Any] | None = None) -> None:
        if kwargs is not None and not isinstance(kwargs, dict):
            if not hasattr(kwargs, "keys"):
                raise ExportError(
                    f"kwargs must be a dict of keyword inputs, not {type(kwargs).__name__}. "
                    "Give several inputs as one tuple: export(model, (a, b))."
                )
            kwargs = dict(kwargs)
        args = args if type(args) is tuple else () if args is None else (args,)
        leaves, self._nesting = tree_flatten((args, kwargs or {}))
        for leaf in leaves:
            _check(leaf)
        self.tensors = [_as_float32(leaf) for leaf in leaves if isinstance(leaf, Tensor)]
        self._leaves = [Tensor if isinstance(leaf, Tensor) else leaf for leaf in leaves]
        if not self.tensors:
            given = ", ".join(type(leaf).__name__ for leaf in leaves) or "nothing"
            raise ExportError(
                f"The example input must hold a tensor, but holds {given}. "
                "Pass one of the right shape, such as torch.randn(1, 3, 224, 224)."
            )

    def nest(self, tensors: Sequence[Tensor]) -> tuple[tuple[Any, ...], dict[str, Any]]:
        """``(args, kwargs)`` with these tensors in place of the example's."""
        remaining = iter(tensors)
        leaves = [next(remaining) if leaf is Tensor else leaf for leaf in self._leaves]
        return tree_unflatten(leaves, self._nesting)


def _as_float32(tensor: Tensor) -> Tensor:
    dtype = torch.float32 if tensor.is_floating_point() else tensor.dtype
    copy = tensor.detach().to(dtype, memory_format=torch.contiguous_format, copy=True)
    return copy.as_subclass(Tensor)


def _check(leaf: object) -> None:
    kind = type(leaf).__name__
    if isinstance(leaf, np.ndarray):
        raise ExportError("An input is a NumPy ndarray, not a tensor. Use torch.from_numpy(array).")
    if not isinstance(leaf, Tensor):
        inside = dict(leaf) if hasattr(leaf, "keys") else getattr(leaf, "__dict__", None)  # type: ignore[call-overload]
        if not isinstance(leaf, torch.nn.Module) and next(find(Tensor, inside), None) is not None:
            raise ExportError(
                f"An input is a {kind}, whose tensors would be frozen into the net. "
                "Pass them in a tuple, list or dict."
            )
    elif leaf.layout != torch.strided or leaf.is_nested or leaf.is_complex() or leaf.is_quantized:
        raise ExportError("An input is sparse, nested, complex or quantized. Pass a plain tensor.")
    elif leaf.is_meta or leaf.numel() == 0:
        raise ExportError(f"An input of shape {tuple(leaf.shape)} holds no values. Pass real ones.")
    else:
        try:
            check_blob(leaf.shape)
        except Unsupported as error:
            raise ExportError(f"An input is too large: {error.reason}.") from None
