"""Reads a converted int8 model as its float equivalent.

The weights keep their rounded values. Activations are neither rounded nor clipped to their ranges.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Hashable
from dataclasses import replace
from typing import Any

import torch

from ..ir import Substitution
from ..ir import primitives as p
from ..ir.value import Value, as_value
from .capture.trace import Constant, Symbol, Trace, find, substitute
from .convert.converters import activations, norms
from .convert.converters.convolution import convolution
from .convert.converters.recurrent import recurrent
from .convert.dtypes import DEQUANTIZE, QUANTIZED_TYPES
from .convert.registry import Conversion, Converter

__all__ = ["DEQUANTIZE", "DEQUANTIZING", "dequantize"]

_LIBRARY = "dequantized"


def dequantize(trace: Trace) -> tuple[Trace, list[Substitution]]:
    """Give a trace float types, and point its int8 calls to the converters in ``DEQUANTIZING``."""

    @functools.cache
    def as_float(item: Symbol | Constant) -> Symbol | Constant:
        if isinstance(item, Symbol) and item.dtype in QUANTIZED_TYPES:
            return replace(item, dtype=torch.float32)
        return item

    calls, made = [], []
    for call in trace.nodes:
        key: Hashable = f"{_LIBRARY}::{str(call.key).partition('::')[2].partition('.')[0]}"
        takes_int8 = str(call.key).startswith(("quantized::", "aten::quantize"))
        if takes_int8 and key in DEQUANTIZING:
            call = replace(call, key=key, operator=None)
        symbols = list(find(Symbol, (call.args, call.results)))
        if takes_int8 or any(symbol.dtype in QUANTIZED_TYPES for symbol in symbols):
            made.append(Substitution(DEQUANTIZE, call.origin))
        args, kwargs, results = substitute(Symbol, as_float, (call.args, call.kwargs, call.results))
        calls.append(replace(call, args=args, kwargs=kwargs, results=results))
    return replace(trace, nodes=calls, outputs=list(map(as_float, trace.outputs))), made


def _unpacked(packed: Any) -> tuple[Value, Value | None]:
    weight, bias = packed.unpack() if packed._has_method("unpack") else packed.__getstate__()[0]
    weight = weight.dequantize() if weight.is_quantized else weight
    return as_value(weight), None if bias is None else as_value(bias.detach())


def _convolution(x: Value, packed: Any, *_: Any) -> Value:
    weight, bias = _unpacked(packed)
    window = [packed.stride(), packed.padding(), packed.dilation()]
    if x.ndim == 3:  # it is packed as a 2-D convolution of height 1
        weight, window = p.reshape(weight, (*weight.shape[:2], -1)), [sizes[1:] for sizes in window]
    stride, pad, dilation = window
    return convolution(
        x, weight, bias, stride, pad, dilation, packed.transpose(), (), packed.groups()
    )


def _linear(x: Value, packed: Any, *_: Any) -> Value:
    weight, bias = _unpacked(packed)
    return p.linear(x, weight.tensor, None if bias is None else bias.tensor)


def _batch_norm(x: Value, *args: Any) -> Value:
    weight, bias, mean, variance, eps = args[:5]
    return norms.batch_norm(x, weight, bias, mean, variance, False, 0.0, eps)


def _recurrent(cell: str, x: Value, states: Any, cells: list[Any], *args: Any, **_: Any) -> Any:
    """Convert a dynamically quantised LSTM or GRU, whose cells each hold two packed layers."""
    parameters = []
    for packed_cell in cells:
        _, biases, _, _, packed_layers = packed_cell.__getstate__()[0]
        parameters += [*(_unpacked(layer)[0] for layer in packed_layers), *map(as_value, biases)]
    return recurrent(cell, x, states, parameters, True, *args[1:])


def _then_relu(convert: Converter) -> Converter:
    return lambda *args, **kwargs: p.relu(convert(*args, **kwargs))


_WITH_RELU_FORM: dict[str, Callable[..., Any]] = {
    **{f"conv{rank}d": _convolution for rank in (1, 2, 3)},
    **dict.fromkeys(["batch_norm", "batch_norm1d", "batch_norm2d", "batch_norm3d"], _batch_norm),
    **dict.fromkeys(["add", "add_scalar"], lambda a, b, *_, **__: as_value(a) + b),
    **dict.fromkeys(["mul", "mul_scalar"], lambda a, b, *_, **__: as_value(a) * b),
    "linear": _linear,
    "cat": lambda parts, dim, *_, **__: p.cat(parts, dim),
}
_CONVERTERS: dict[str, Callable[..., Any]] = {
    **_WITH_RELU_FORM,
    **{f"{name}_relu": _then_relu(convert) for name, convert in _WITH_RELU_FORM.items()},
    **{f"conv_transpose{rank}d": _convolution for rank in (1, 2, 3)},
    **dict.fromkeys(["linear_dynamic", "linear_dynamic_fp16"], _linear),
    **dict.fromkeys(["quantize_per_tensor", "quantize_per_channel", "dropout"], lambda x, *_: x),
    "linear_relu_dynamic": _then_relu(_linear),
    "quantized_lstm": functools.partial(_recurrent, "lstm"),
    "quantized_gru": functools.partial(_recurrent, "gru"),
    "matmul": lambda a, b, *_: p.matmul(a, b),
    "relu6": lambda x, *_: p.clamp(x, 0.0, 6.0),
    "leaky_relu": lambda x, slope, *_: p.leaky_relu(x, slope),
    "prelu": lambda x, slopes, *_: activations.prelu(x, slopes),
    "elu": lambda x, scale, zero, *settings: activations.elu(x, *settings),
    "hardswish": lambda x, *_: p.hardswish(x),
    "sigmoid": lambda x, *_: p.sigmoid(x),
    "softmax": lambda x, dim, *_: p.softmax(x, dim),
    "layer_norm": lambda x, *args: norms.layer_norm(x, *args[:4]),
    "group_norm": lambda x, *args: norms.group_norm(x, *args[:4]),
    "instance_norm": lambda x, weight, bias, eps, *_: norms.instance_norm(
        x, weight, bias, None, None, True, 0.0, eps
    ),
}
DEQUANTIZING: dict[Hashable, Conversion] = {
    f"{_LIBRARY}::{name}": Conversion(convert) for name, convert in _CONVERTERS.items()
}
