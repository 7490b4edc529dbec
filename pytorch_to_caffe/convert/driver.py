"""Walks a trace and calls each operator's converter. It goes on past failures, to list all."""

from __future__ import annotations

import logging
import math
from collections.abc import Mapping, Sequence
from typing import Any

import torch

from ..capture.trace import Constant, Node, Symbol, Trace, find, substitute
from ..diagnostics import THE_OUTPUT, Blocker, Unsupported
from ..diagnostics.limits import check_integer
from ..ir.graph import REFUSED, Blob
from .builder import Builder
from .registry import Rule, Rules
from .value import COMPLEX, Value, as_value

logger = logging.getLogger(__name__)

CONVERTER_FAILED = "its converter failed"
QUANTIZED = (
    "it computes in int8, and Caffe has only float layers",
    "export the float model, or the fake-quantised one from before torch.ao.quantization.convert",
)

_NARROW_INTEGERS = (torch.uint8, torch.int8, torch.int16)
_MAY_OVERFLOW = {
    "add",
    "sub",
    "rsub",
    "mul",
    "neg",
    "pow",
    "abs",
    "sum",
    "prod",
    "cumsum",
    "matmul",
}


def lower(
    trace: Trace, inputs: Sequence[Value], rules: Rules, builder: Builder
) -> tuple[list[Blob], list[Blocker]]:
    """Add the trace's layers to the active builder. Returns the outputs and the blockers."""
    values = dict(zip(trace.inputs, inputs, strict=True))
    nodes = trace.live_nodes()
    used = {*find(Symbol, trace.outputs), *find(Symbol, [(n.args, n.kwargs) for n in nodes])}
    blockers = []
    builder.batch_fixed_by = next(iter(trace.along_batch), None)

    def value_of(item: Symbol | Constant) -> Value:
        return values[item] if isinstance(item, Symbol) else _constant(item.tensor)

    for node in nodes:
        builder.start(node.origin, node.results)
        layer_count = len(builder.layers)
        try:
            args, kwargs = substitute((Symbol, Constant), value_of, (node.args, node.kwargs))
            returned = _convert(node, _rule(node, rules), args, kwargs)
            values.update(_bind(node, returned, used))
        except Exception as error:
            logger.debug("%s was refused", node.origin, exc_info=True)
            if not isinstance(error, Unsupported):
                error = Unsupported(f"{CONVERTER_FAILED}: {type(error).__name__}: {error}")
            blockers.append(error.at(node.origin))
            values.update(_stand_ins(node, values, builder, layer_count))
    builder.start(THE_OUTPUT)
    outputs = []
    for item in trace.outputs:
        try:
            outputs.append(builder.blob(value_of(item)))
        except Unsupported as error:
            blockers.append(error.at(THE_OUTPUT))
    return outputs, blockers


def _convert(node: Node, rule: Rule, args: Any, kwargs: Any) -> Any:
    """An activation can turn out constant, as after ``zero_()``. Then PyTorch does the work."""
    if rule.refused:
        return rule.convert()
    _check_types(node)
    if not any(math.prod(symbol.shape) for symbol in node.results):
        return [torch.empty(symbol.shape) for symbol in node.results]
    operands = list(find(Value, (args, kwargs)))
    if node.operator and all(value.is_constant for value in operands):
        args, kwargs = substitute(Value, lambda value: value.tensor.contiguous(), (args, kwargs))
        return node.operator.run(*args, **kwargs)
    return rule.convert(*args, **kwargs)


def _rule(node: Node, rules: Rules) -> Rule:
    if node.key in rules:
        return rules[node.key]
    if node.operator and torch.Tag.nondeterministic_seeded in node.operator.tags:
        raise Unsupported(
            "it draws random numbers, even in eval mode",
            "pass the noise as an input, or make the call depend on self.training",
        )
    if str(node.key).startswith(("quantized::", "aten::quantized_")):
        raise Unsupported(*QUANTIZED)
    _check_types(node)  # a type that Caffe lacks is the deeper reason
    raise Unsupported(f"there is no Caffe lowering for {node.key}")


def _constant(tensor: torch.Tensor) -> Value:
    if tensor.is_complex():
        raise Unsupported(*COMPLEX)
    if tensor.layout != torch.strided:
        tensor = tensor.to_dense()
    return as_value((tensor.dequantize() if tensor.is_quantized else tensor).cpu())


def _check_types(node: Node) -> None:
    name = str(node.key).partition("::")[2].partition(".")[0]
    quantized = (torch.quint8, torch.qint8, torch.qint32)
    if name != "dequantize" and any(s.dtype in quantized for s in find(Symbol, node.args)):
        raise Unsupported(*QUANTIZED)
    for symbol in node.results:
        check_integer(symbol.largest_integer)
        if symbol.dtype.is_complex:
            raise Unsupported(*COMPLEX)
        if symbol.dtype.is_floating_point and symbol.dtype.itemsize < 4:
            raise Unsupported(
                f"it rounds to {symbol.dtype}, and Caffe computes in float32",
                "remove the cast or the autocast from forward, or cast to a weight's dtype",
            )
        if symbol.dtype in _NARROW_INTEGERS and name in _MAY_OVERFLOW:
            raise Unsupported(
                f"{symbol.dtype} wraps around, and float32 does not", "use .float() first"
            )


def _bind(node: Node, returned: Any, used: set[Symbol]) -> dict[Symbol, Value]:
    results = list(_leaves(returned))
    if len(results) != len(node.results):
        raise ValueError(f"it gave {len(results)} results, and PyTorch {len(node.results)}")
    bound = {}
    for symbol, result in zip(node.results, results, strict=True):
        if symbol in used:
            value = as_value(result() if callable(result) else result)
            if value.shape != symbol.shape:
                raise ValueError(f"it gave shape {value.shape}, and PyTorch {symbol.shape}")
            if value.blob is not None and value.blob.symbol is None:
                value.blob.symbol = symbol.index
            if value.data is not None:
                value = as_value(value.data.to(symbol.dtype))
            bound[symbol] = value.typed(symbol.dtype)
    return bound


def _leaves(nested: Any) -> Any:
    if isinstance(nested, (list, tuple, dict)):
        for item in nested.values() if isinstance(nested, dict) else nested:
            yield from _leaves(item)
    elif nested is not None:
        yield nested


def _stand_ins(
    node: Node, values: Mapping[Symbol, Value], builder: Builder, layer_count: int
) -> dict[Symbol, Value]:
    """A layer in place of the refused call, so that all before and after it is still checked."""
    del builder.layers[layer_count:]
    builder.forget()
    inputs = [values[symbol] for symbol in find(Symbol, (node.args, node.kwargs))]
    activations = [value for value in inputs if not value.is_constant]
    made = builder.add(REFUSED, activations, [s.shape for s in node.results], {}, verbatim=True)
    return {s: value.typed(s.dtype) for s, value in zip(node.results, made, strict=True)}
