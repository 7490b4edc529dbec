"""Tells facts about operators that their schemas leave out."""

from __future__ import annotations

from collections.abc import Callable, Container, Hashable
from typing import Any

import torch
from torch import Tensor

from ...torch_private import OperatorInfo
from .trace import find


def aten(names: str) -> frozenset[str]:
    """Give the full names of some ATen operators."""
    return frozenset(f"aten::{name}" for name in names.split())


UNINITIALISED = aten("empty empty_like empty_strided empty_permuted new_empty new_empty_strided")
BLANK = UNINITIALISED | aten("zeros zeros_like new_zeros")
REINTERPRETING_VIEWS = aten("view_as_complex view_as_real _conj _neg_view")
FILLS = aten("zero_ fill_")
_SHAPE_ONLY = BLANK | aten(
    "ones_like full_like new_ones new_full is_same_size is_pinned is_set_to "
    "_has_compatible_shallow_copy_type"
)
_AXIS_PARAMETERS = frozenset({"dim", "dims", "dim0", "dim1", "dim2", "dimension"})
_RANDOM_ONLY_IF = ("train", "training", "p", "dropout", "dropout_p")


def ignores_values(op: OperatorInfo) -> bool:
    return op.name in _SHAPE_ONLY and not op.written


def is_expanded(tensor: Tensor) -> bool:
    return any(n > 1 and not step for n, step in zip(tensor.shape, tensor.stride(), strict=True))


def is_random(op: OperatorInfo, args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
    if torch.Tag.nondeterministic_seeded not in op.tags:
        return False
    arguments = op.arguments(args, kwargs)
    switches = (arguments.get(name) for name in _RANDOM_ONLY_IF)
    return all(value != 0 for value in switches if isinstance(value, (bool, int, float)))


def written_tensors(
    op: OperatorInfo, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> list[Tensor]:
    names = op.written
    if "running_mean" in op.parameters:  # the norms update these without declaring it
        arguments = op.arguments(args, kwargs)
        if arguments.get("training") or arguments.get("use_input_stats"):
            names += ("running_mean", "running_var")
    if not names:
        return []
    arguments = op.arguments(args, kwargs)
    return list(find(Tensor, [arguments.get(name) for name in names]))


def shape_depends_on_data(
    op: OperatorInfo,
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
    is_activation: Callable[[Tensor], bool],
    rules: Container[Hashable],
) -> bool:
    arguments = op.arguments(args, kwargs)
    if op.name in ("aten::index", "aten::masked_select"):
        masks = find(Tensor, [arguments.get("indices"), arguments.get("mask")])
        return any(m.dtype in (torch.bool, torch.uint8) and is_activation(m) for m in masks)
    if op.name == "aten::one_hot":
        return arguments["num_classes"] < 0
    if op.name in ("aten::tensor_split", "torchvision::nms"):
        return True
    return torch.Tag.dynamic_output_shape in op.tags and (
        op.name.startswith("aten::") or op.name not in rules
    )


def works_along_batch(op: OperatorInfo, args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
    """Whether it names axis 0. At batch size 1 that often leaves no trace in the layers."""
    if op.name in ("aten::tril", "aten::triu"):
        return args[0].ndim == 2
    if op.name == "aten::permute" or _AXIS_PARAMETERS.isdisjoint(op.parameters):
        return False
    arguments = op.arguments(args, kwargs)
    if op.name == "aten::slice" and not arguments["start"] and (arguments["end"] or 2**63) > 2**62:
        return False  # the ":" of x[:, 1:]
    rank = next(find(Tensor, args)).ndim + (op.name in ("aten::unsqueeze", "aten::stack"))
    return any(dim in (0, -rank) for dim in find(int, list(map(arguments.get, _AXIS_PARAMETERS))))
