"""Recurrent layers."""

from __future__ import annotations

from typing import Any

import torch

from ....ir import ops
from ....ir import primitives as p
from ....ir.builder import builder, weight_of
from ....ir.primitives.recurrent import CELLS, Weights, unrolled
from ....ir.value import Value, as_value
from ..legalizer import has_layer
from .sets import FALLBACKS


@FALLBACKS.exact(ops.Recurrent)
def lstm_layer(op: ops.Recurrent, x: Value, *states: Value) -> list[Value] | None:
    """Use Caffe's own LSTM, whose last two gates are the other way round."""
    if op.cell != "lstm" or op.projection is not None or not has_layer(ops.LSTM):
        return None

    def in_order(sequence: Value) -> Value:
        return p.gather(sequence, 0, range(x.shape[0])[::-1]) if op.backward else sequence

    biases = [bias.tensor for bias in (op.input_bias, op.hidden_bias) if bias is not None]
    bias = sum(biases, torch.zeros(op.hidden_weight.shape[0]))
    first, second, third = (
        weight_of(tensor.unflatten(0, (4, -1))[[0, 1, 3, 2]].flatten(0, 1))
        for tensor in (op.input_weight.tensor, bias, op.hidden_weight.tensor)
    )
    inputs = [in_order(x), as_value(torch.ones(x.shape[:2])), *states]
    output, *last = builder().apply(ops.LSTM(first, second, third), inputs)
    return [in_order(output), *last]


@FALLBACKS.exact(ops.Recurrent)
def unroll(op: ops.Recurrent, x: Value, *states: Value) -> list[Value]:
    held = op.input_weight, op.hidden_weight, op.input_bias, op.hidden_bias, op.projection
    values: list[Any] = [None if weight is None else as_value(weight.tensor) for weight in held]
    output, last = unrolled(CELLS[op.cell], x, list(states), Weights(*values), op.backward)
    return [output, *last]
