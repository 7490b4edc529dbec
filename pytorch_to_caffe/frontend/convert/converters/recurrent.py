"""RNN, LSTM and GRU: stacked, bidirectional, with states."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

from ....diagnostics import Code
from ....ir import ops
from ....ir import primitives as p
from ....ir.builder import builder, weight_of
from ....ir.primitives.products import linear_of
from ....ir.primitives.recurrent import CELLS, States, Weights, step, unrolled
from ....ir.value import Value
from ..registry import converts, refuses
from .activations import refuse_training


def _one_direction(
    cell: str, x: Value, states: States, weights: Weights, backward: bool
) -> tuple[Value, States]:
    if not all(value is None or value.is_constant for value in weights):
        return unrolled(CELLS[cell], x, states, weights, backward)
    held: list[Any] = [None if value is None else weight_of(value.tensor) for value in weights]
    output, *states = builder().apply(ops.Recurrent(cell, backward, *held), [x, *states])
    return output, states


def recurrent(
    cell: str,
    x: Value,
    initial: Value | States,
    parameters: Sequence[Value],
    has_biases: bool,
    layers: int,
    dropout: float,
    train: bool,
    bidirectional: bool,
    batch_first: bool,
) -> list[Value]:
    refuse_training(train and dropout > 0)
    builder().fix_batch()
    count = layers * (2 if bidirectional else 1)
    initial = [initial] if isinstance(initial, Value) else initial
    starts = zip(*(p.split(state, 0, [1] * count) for state in initial), strict=True)
    each = len(parameters) // count
    groups = (list(parameters[start : start + each]) for start in range(0, len(parameters), each))
    x, finals = p.move_axis(x, 1, 0) if batch_first else x, []
    for _ in range(layers):
        directions = []
        for backward in (False, True) if bidirectional else (False,):
            group, states = next(groups), list(next(starts))
            weights = Weights(*(group if has_biases else [*group[:2], None, None, *group[2:]]))
            output, states = _one_direction(cell, x, states, weights, backward)
            directions.append(output)
            finals.append(states)
        x = p.cat(directions, 2)
    x = p.move_axis(x, 0, 1) if batch_first else x
    return [x, *(p.cat(states, 0) for states in zip(*finals, strict=True))]


def single_step(cell: str, x: Value, states: Value | States, *parameters: Value) -> States:
    weights, states = Weights(*parameters), [states] if isinstance(states, Value) else states
    return step(CELLS[cell], linear_of(x, weights.input, weights.input_bias), states, weights)


for _name in CELLS:
    converts(f"{_name}.input")(functools.partial(recurrent, _name))
    converts(f"{_name}_cell")(functools.partial(single_step, _name))

refuses(
    "_pack_padded_sequence",
    *(f"{name}.data" for name in CELLS),
    reason="a packed sequence's shape depends on the lengths",
    remedy="run the RNN on the padded batch",
    code=Code.DYNAMIC_SHAPE,
)
