"""Takes the example inputs apart into tensors, and puts them together again."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ...diagnostics import THE_INPUT, ExportError, Unsupported
from ...diagnostics.limits import check_blob
from ...torch_private import has_own_kernels, plain_tensors, tree_flatten, tree_unflatten
from . import refusals
from .nesting import named_leaves
from .reachable import Reachable
from .trace import find


class Example:
    """The example inputs. Its ``tensors`` become the net's inputs, and the rest is frozen."""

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
        tensors = [leaf for leaf in leaves if isinstance(leaf, Tensor)]
        with plain_tensors():
            self.tensors = list(map(_as_float32, tensors))
        self._classes = [(type(tensor), dict(vars(tensor))) for tensor in tensors]
        self._leaves = [Tensor if isinstance(leaf, Tensor) else leaf for leaf in leaves]
        self.objects = [leaf for leaf in leaves if not isinstance(leaf, Tensor)]
        """The other leaves. The model gets these themselves, not copies."""
        marked = tree_unflatten(
            [t if isinstance(t, Tensor) else None for t in leaves], self._nesting
        )
        self.names = [name for name, leaf in named_leaves(marked) if isinstance(leaf, Tensor)]
        """For each tensor, the name that its keyword or key suggests, or None."""
        frozen = any(map(_holds_tensors, self.objects))
        self.blockers = [refusals.FROZEN_ARGUMENT.at(THE_INPUT)] if frozen else []
        if not self.tensors:
            given = ", ".join(type(leaf).__name__ for leaf in leaves) or "nothing"
            raise ExportError(
                f"The example input must hold a tensor, but holds {given}. "
                "Pass one of the right shape, such as torch.randn(1, 3, 224, 224)."
            )

    @property
    def batch_size(self) -> int | None:
        """The size of axis 0, if every tensor has the same. Otherwise there is no batch."""
        sizes = {len(tensor) if tensor.ndim else None for tensor in self.tensors}
        return sizes.pop() if len(sizes) == 1 else None

    def nest(self, tensors: Sequence[Tensor]) -> tuple[tuple[Any, ...], dict[str, Any]]:
        """Return ``(args, kwargs)`` with these tensors in place of the example's."""
        remaining = (_dressed(t, *like) for t, like in zip(tensors, self._classes, strict=True))
        leaves = [next(remaining) if leaf is Tensor else leaf for leaf in self._leaves]
        return tree_unflatten(leaves, self._nesting)


def _dressed(tensor: Tensor, cls: type[Tensor], attributes: dict[str, Any]) -> Tensor:
    """Give a tensor the example's class and attributes, on which the model may act."""
    if cls not in (Tensor, torch.nn.Parameter):
        tensor = Tensor.as_subclass(tensor, cls)
    vars(tensor).update(attributes)
    return tensor


def _holds_tensors(leaf: object) -> bool:
    """Whether there are tensors at any depth, other than the weights of modules."""
    found = Reachable([leaf])
    weights = Reachable(found.modules).tensors
    return not {id(t) for t in found.tensors if t.numel()} <= set(map(id, weights))


def _as_float32(tensor: Tensor) -> Tensor:
    dtype = torch.float32 if tensor.is_floating_point() else tensor.dtype
    copy = tensor.detach().to(dtype, memory_format=torch.contiguous_format, copy=True)
    return copy.as_subclass(Tensor)


def _check(leaf: object) -> None:
    name = type(leaf).__name__
    if isinstance(leaf, np.ndarray):
        raise ExportError("An input is a NumPy ndarray, not a tensor. Use torch.from_numpy(array).")
    if not isinstance(leaf, Tensor):
        inside = dict(leaf) if hasattr(leaf, "keys") else getattr(leaf, "__dict__", None)  # type: ignore[call-overload]
        if not isinstance(leaf, torch.nn.Module) and next(find(Tensor, inside), None) is not None:
            raise ExportError(
                f"An input is a {name}, whose tensors would be frozen into the net. "
                "Pass them in a tuple, list or dict."
            )
    elif leaf.layout != torch.strided or leaf.is_nested or leaf.is_complex() or leaf.is_quantized:
        raise ExportError("An input is sparse, nested, complex or quantized. Pass a plain tensor.")
    elif has_own_kernels(type(leaf)):
        raise ExportError(
            f"An input is a {name}, which has its own operators. Pass a plain tensor."
        )
    elif leaf.is_meta or leaf.numel() == 0:
        raise ExportError(f"An input of shape {tuple(leaf.shape)} holds no values. Pass real ones.")
    else:
        try:
            check_blob(leaf.shape)
        except Unsupported as error:
            raise ExportError(f"An input is too large: {error.reason}.") from None
