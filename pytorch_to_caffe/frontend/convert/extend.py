"""Converters for users' own operators."""

from __future__ import annotations

import re
import types
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

import torch

from ...diagnostics import ExportError
from ...ir import ops
from ...ir.builder import builder, weight_of
from ...ir.value import Value, as_value
from ...torch_private import operator_name
from .converters import BUILT_IN
from .registry import C, Conversion, Converter, operator_key

_registered: dict[Hashable, Conversion] = {}


def converter(*operators: Any) -> Callable[[C], C]:
    """Register a converter for all exports. ``export(converters={...})`` does so for one.

    An operator is a module class, a function, an ``autograd.Function``, or an ATen or custom
    operator. The converter gets the call's own arguments, with each tensor as a ``Value``, and a
    module's converter gets the module first. It returns what the call returns.
    """

    def register(convert: C) -> C:
        _registered.update(_as_conversions(dict.fromkeys(operators, convert)))
        return convert

    return register


def custom_layer(
    type: str,
    *inputs: Value,
    params: Mapping[str, Any] | None = None,
    weights: Sequence[torch.Tensor | Value] = (),
    block: str | None = None,
) -> Value | list[Value]:
    """Turn the whole call into one layer of your own type. Use it inside a converter.

    The layer has one top per result. ``params`` go into the block named ``block``,
    by default ``my_type_param`` for ``MyType``.
    """
    block = block or re.sub(r"(?<=[a-z])(?=[A-Z][a-z])|\W", "_", type).lower() + "_param"
    shapes = tuple(result.shape for result in builder().results)
    blobs = tuple(weight_of(as_value(given).tensor) for given in weights if given is not None)
    tops = builder().add(ops.Custom(shapes, type, block, dict(params or {}), blobs), inputs)
    return tops[0] if len(tops) == 1 else tops


def conversions_with(converters: Mapping[Any, Converter] | None) -> dict[Hashable, Conversion]:
    """Merge the converters: this export's first, then the registered, then the built-in."""
    own = {**_registered, **_as_conversions(converters or {})}
    # A converter for aten::max also outranks the built-in one for aten::max.dim.
    built_in = {k: r for k, r in BUILT_IN.items() if str(k).partition(".")[0] not in own}
    return {**built_in, **own}


def _as_conversions(converters: Mapping[Any, Converter]) -> dict[Hashable, Conversion]:
    for operator, convert in converters.items():
        if not callable(convert):
            raise ExportError(f"The converter for {operator} must be a function.")
    return {
        _key(operator): Conversion(convert, is_users=True)
        for operator, convert in converters.items()
    }


def _key(operator: Any) -> Any:
    if isinstance(operator, str):
        return operator_key(operator)
    if name := operator_name(operator):
        return name
    if isinstance(operator, type):
        if issubclass(operator, (torch.nn.Module, torch.autograd.Function)):
            return operator
    elif isinstance(operator, types.MethodType) and operator.__name__ == "apply":
        return _key(operator.__self__)
    elif isinstance(operator, (types.FunctionType, types.BuiltinFunctionType)):
        return operator
    raise ExportError(
        f"{operator!r} cannot have a converter. Name a module's class, a function, or an operator "
        "such as torch.ops.aten.relu."
    )
