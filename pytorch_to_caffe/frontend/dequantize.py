"""Reads a converted int8 model as its float equivalent.

The weights keep their rounded values. Activations are clipped to their ranges, and not rounded.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import torch

from ..ir import Bounds, Editor, Graph, Substitution, Weight, ops
from ..ir import primitives as p
from ..ir.builder import apply, builder
from ..ir.primitives.recurrent import CELLS
from ..ir.value import Value, as_value
from .capture.trace import Constant, Symbol, Trace, find, substitute
from .convert.converters import activations, arithmetic, indexing, norms, quantization
from .convert.converters.convolution import convolution
from .convert.converters.recurrent import recurrent, single_step
from .convert.dtypes import DEQUANTIZE, QUANTIZED_TYPES
from .convert.registry import BUILT_IN, Conversion, Conversions, Converter

_LIBRARY = "dequantized"


def dequantize(trace: Trace) -> tuple[Trace, list[Substitution]]:
    """Give a trace float types, and point its int8 calls to the converters in ``dequantizing``."""

    @functools.cache
    def as_float(item: Symbol | Constant) -> Symbol | Constant:
        if isinstance(item, Symbol) and item.dtype in QUANTIZED_TYPES:
            return replace(item, dtype=torch.float32)
        return item

    calls, made = [], []
    for call in trace.nodes:
        takes_int8 = str(call.key).startswith(("quantized::", "aten::quantize"))
        if takes_int8 and call.name in _CONVERTERS:
            call = replace(call, key=f"{_LIBRARY}::{call.name}", operator=None)
        symbols = list(find(Symbol, (call.args, call.results)))
        if takes_int8 or any(symbol.dtype in QUANTIZED_TYPES for symbol in symbols):
            made.append(Substitution(DEQUANTIZE, call.origin))
        args, kwargs, results = substitute(Symbol, as_float, (call.args, call.kwargs, call.results))
        calls.append(replace(call, args=args, kwargs=kwargs, results=results))
    return replace(trace, nodes=calls, outputs=list(map(as_float, trace.outputs))), made


def dequantizing(conversions: Conversions) -> Conversions:
    """Add the converters for int8 calls, and make every converter mark its quantised result."""
    merged = dict(conversions)
    merged.update((f"{_LIBRARY}::{name}", Conversion(c)) for name, c in _CONVERTERS.items())
    return {
        key: replace(conversion, convert=functools.partial(_on_its_grid, conversion.convert))
        for key, conversion in merged.items()
    }


def keep_only_clipping(graph: Graph, is_chip: bool) -> None:
    """Clip each marked activation to its range, unless it cannot leave that by more than a step.

    A chip gets a fake quantiser instead, so that it treats all learnt ranges alike.
    """
    found, editor = graph.bounds(), Editor(graph)
    for node in editor:
        if isinstance(op := node.op, _OnGrid):
            given, step = found[node.inputs[0]], float(op.scale.tensor)
            low, high = op.bounds(Bounds())
            is_below, is_above = given.low < low - 1.5 * step, given.high > high + 1.5 * step
            node.op = ops.Clamp(low if is_below else None, high if is_above else None)
            if not (is_below or is_above):
                editor.bypass(node)
            elif is_chip:
                node.op = ops.FakeQuantize(op.scale, op.zero, op.low, op.high)


class _OnGrid(ops.FakeQuantize):
    """Marks an activation that the model holds in integers."""


def _on_its_grid(convert: Converter, *args: Any, **kwargs: Any) -> Any:
    result, grid = convert(*args, **kwargs), getattr(builder().results[0], "grid", None)
    if grid is None or not isinstance(result, Value):  # several results are parts of one operand
        return result
    scale, zero = (Weight(torch.tensor(float(number))) for number in (grid.scale, grid.zero))
    levels = torch.iinfo(grid.dtype)
    return apply(_OnGrid(scale, zero, levels.min, levels.max), result)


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
        parameters += _cell_parameters(*packed_cell.__getstate__()[0][4])
    return recurrent(cell, x, states, parameters, True, *args[1:])


def _cell(cell: str, x: Value, states: Any, from_input: Any, from_state: Any, *_: Any) -> Any:
    return single_step(cell, x, states, *_cell_parameters(from_input, from_state))


def _cell_parameters(*layers: Any) -> list[Any]:
    """List two packed layers' weights, and then the biases, which only they hold in float16."""
    weights, biases = zip(*map(_unpacked, layers), strict=True)
    return [*weights, *biases]


def _embedding(packed: Any, ids: Value, *_: Any, **__: Any) -> Value:
    table = torch.ops.quantized.embedding_bag_unpack(packed).dequantize()
    return indexing.embedding(as_value(table), ids)


def _per_channel(x: Value, scale: Value, zero: Value, axis: int, dtype: torch.dtype) -> Value:
    levels = torch.iinfo(dtype)
    return quantization.per_channel(x, scale, zero, axis, levels.min, levels.max)


def _then_relu(convert: Converter) -> Converter:
    return lambda *args, **kwargs: p.relu(convert(*args, **kwargs))


_WITH_RELU_FORM: dict[str, Callable[..., Any]] = {
    **{f"conv{rank}d": _convolution for rank in (1, 2, 3)},
    **dict.fromkeys(["batch_norm", "batch_norm1d", "batch_norm2d", "batch_norm3d"], _batch_norm),
    **dict.fromkeys(["add", "add_scalar"], lambda a, b, *_, **__: as_value(a) + b),
    **dict.fromkeys(["mul", "mul_scalar"], lambda a, b, *_, **__: as_value(a) * b),
    "linear": _linear,
    "conv2d_add": lambda x, other, packed, *_: _convolution(x, packed) + other,
    "cat": lambda parts, dim, *_, **__: p.cat(parts, dim),
}
_CONVERTERS: dict[str, Callable[..., Any]] = {
    **_WITH_RELU_FORM,
    **{f"{name}_relu": _then_relu(convert) for name, convert in _WITH_RELU_FORM.items()},
    **{f"conv_transpose{rank}d": _convolution for rank in (1, 2, 3)},
    **{f"conv{way}{n}d_dynamic": _convolution for way in ("", "_transpose") for n in (1, 2, 3)},
    **{f"max_pool{rank}d": BUILT_IN[f"aten::max_pool{rank}d"].convert for rank in (1, 2)},
    **{f"quantized_{cell}_cell_dynamic": functools.partial(_cell, cell) for cell in CELLS},
    **dict.fromkeys(["embedding_byte", "embedding_4bit"], _embedding),
    **dict.fromkeys(["linear_dynamic", "linear_dynamic_fp16"], _linear),
    **dict.fromkeys(["quantize_per_tensor", "dropout"], lambda x, *_: x),
    "quantize_per_channel": _per_channel,
    **dict.fromkeys(["linear_relu_dynamic", "linear_relu_dynamic_fp16"], _then_relu(_linear)),
    "linear_leaky_relu": lambda x, packed, *args: p.leaky_relu(_linear(x, packed), args[2]),
    "linear_tanh": lambda x, packed, *_: p.tanh(_linear(x, packed)),
    "quantized_lstm": functools.partial(_recurrent, "lstm"),
    "quantized_gru": functools.partial(_recurrent, "gru"),
    "matmul": lambda a, b, *_: p.matmul(a, b),
    "relu6": lambda x, *_: p.clamp(x, 0.0, 6.0),
    "leaky_relu": lambda x, slope, *_: p.leaky_relu(x, slope),
    "prelu": lambda x, slopes, *_: activations.prelu(x, slopes),
    "elu": lambda x, scale, zero, *settings: activations.elu(x, *settings),
    "celu": lambda x, scale, zero, *settings: activations.celu(x, *settings),
    "clamp": arithmetic.clamp,
    "threshold": activations.threshold,
    "hardswish": lambda x, *_: p.hardswish(x),
    "sigmoid": lambda x, *_: p.sigmoid(x),
    "softmax": lambda x, dim, *_: p.softmax(x, dim),
    "layer_norm": lambda x, *args: norms.layer_norm(x, *args[:4]),
    "group_norm": lambda x, *args: norms.group_norm(x, *args[:4]),
    "instance_norm": lambda x, weight, bias, eps, *_: norms.instance_norm(
        x, weight, bias, None, None, True, 0.0, eps
    ),
}
