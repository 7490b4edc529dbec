"""Walks a trace and calls each operator's converter. It goes on past failures, to list all."""

from __future__ import annotations

import logging
import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from ...data.meaning import Meanings
from ...diagnostics import THE_INPUT, THE_OUTPUT, Blocker, Code, Unsupported, cause_of
from ...ir import Blob, Graph, drop_dead_nodes, run_passes
from ...ir.builder import Builder
from ...ir.value import COMPLEX, Value, as_value
from ..capture.trace import Constant, Node, Symbol, Trace, find, substitute
from .dtypes import QUANTIZED, check_input, check_types
from .integers import integer_blockers
from .preprocess import apply_preprocess
from .registry import RANDOM, Conversion, Conversions
from .underflow import underflow_blockers

logger = logging.getLogger(__name__)


def convert(
    trace: Trace, conversions: Conversions, example: Sequence[Tensor], meanings: Meanings
) -> tuple[Graph, list[Blocker]]:
    """Build the graph of a trace. Each call that has a blocker becomes a ``Refused`` node."""
    pairs = zip(trace.inputs, example, strict=True)
    graph = Graph([Blob(s.shape, s.index, infinite=bool(x.isinf().any())) for s, x in pairs])
    graph.batch_fixed_by = next(iter(trace.along_batch), None)
    with Builder(graph).active() as builder:
        inputs = [
            Value(s.shape, s.dtype, b) for s, b in zip(trace.inputs, graph.inputs, strict=True)
        ]
        for position, meaning in meanings.items():
            inputs[position] = apply_preprocess(meaning.preprocess, inputs[position])
            graph.inputs[position].symbol = None
        blockers = [cause.at(THE_INPUT) for cause in filter(None, map(check_input, trace.inputs))]
        blockers += _convert_calls(trace, inputs, conversions, builder, example)
    run_passes(graph, [drop_dead_nodes])
    return graph, blockers


def _convert_calls(
    trace: Trace,
    inputs: Sequence[Value],
    conversions: Conversions,
    builder: Builder,
    example: Sequence[Tensor],
) -> list[Blocker]:
    values = dict(zip(trace.inputs, inputs, strict=True))
    calls = trace.live_nodes()
    read = {symbol for call in calls for symbol in call.operands}
    used = {*find(Symbol, trace.outputs), *read}
    blockers, converted = [], {}

    def value_of(item: Symbol | Constant) -> Value:
        return values[item] if isinstance(item, Symbol) else _constant(item.tensor)

    for call in calls:
        builder.start(call.origin, call.results)
        node_count = len(builder.graph.nodes)
        try:
            args, kwargs = substitute((Symbol, Constant), value_of, (call.args, call.kwargs))
            if not (conversion := _conversion(call, conversions)).refused:
                check_types(call, not read.isdisjoint(call.results))
            returned = _convert(call, conversion, args, kwargs)
            values.update(_bind(call, returned, used))
            converted[call] = builder.graph.nodes[node_count:]
        except Exception as error:
            logger.debug("%s was refused", call.origin, exc_info=True)
            is_users = call.key in conversions and conversions[call.key].is_users
            blockers.append(cause_of(error, is_users).at(call.origin))
            given = [values[symbol] for symbol in call.operands]
            made = builder.refuse(node_count, given, [symbol.shape for symbol in call.results])
            values.update({s: v.typed(s.dtype) for s, v in zip(call.results, made, strict=True)})
    builder.start(THE_OUTPUT)
    for item in trace.outputs:
        try:
            builder.graph.outputs.append(builder.blob(value_of(item)))
        except Unsupported as error:
            blockers.append(error.at(THE_OUTPUT))
    blockers += underflow_blockers(list(converted), trace.outputs)
    return blockers + integer_blockers(trace, converted, values, example)


def _convert(call: Node, conversion: Conversion, args: Any, kwargs: Any) -> Any:
    """Call a converter. If every operand is constant, as after ``zero_()``, PyTorch computes."""
    if conversion.refused:
        return conversion.convert()
    if not any(math.prod(symbol.shape) for symbol in call.results):
        return [torch.empty(symbol.shape) for symbol in call.results]
    operands = list(find(Value, (args, kwargs)))
    if call.operator and all(value.is_constant for value in operands):
        args, kwargs = substitute(Value, lambda value: value.tensor.contiguous(), (args, kwargs))
        return call.operator.run(*args, **kwargs)
    return conversion.convert(*args, **kwargs)


def _conversion(call: Node, conversions: Conversions) -> Conversion:
    if call.key in conversions:
        return conversions[call.key]
    if call.operator and torch.Tag.nondeterministic_seeded in call.operator.tags:
        remedy = "pass the noise as an input, or make the call depend on self.training"
        raise Unsupported(RANDOM, remedy, Code.RANDOM)
    if str(call.key).startswith(("quantized::", "aten::quantized_")):
        raise QUANTIZED.error()
    check_types(call)  # a type that Caffe lacks is the deeper reason
    raise Unsupported(f"there is no Caffe lowering for {call.key}")


def _constant(tensor: torch.Tensor) -> Value:
    if tensor.is_complex():
        raise COMPLEX.error()
    if tensor.layout != torch.strided:
        tensor = tensor.to_dense()
    return as_value((tensor.dequantize() if tensor.is_quantized else tensor).cpu())


def _bind(call: Node, returned: Any, used: set[Symbol]) -> dict[Symbol, Value]:
    results = list(_leaves(returned))
    if len(results) != len(call.results):
        raise ValueError(f"it gave {len(results)} results, and PyTorch {len(call.results)}")
    bound = {}
    for symbol, result in zip(call.results, results, strict=True):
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
