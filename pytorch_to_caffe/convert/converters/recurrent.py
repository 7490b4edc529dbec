"""RNN, LSTM and GRU: stacked, bidirectional, with states."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch

from ...diagnostics import Unsupported
from ...diagnostics.limits import MAX_UNROLLED_STEPS
from .. import primitives as p
from ..builder import builder, has_layer
from ..registry import lowers, refuses
from ..value import Value, as_value
from .activations import refuse_training
from .products import linear

States = list[Value]  # the hidden state, and for an LSTM the cell state


class Weights(NamedTuple):
    input: Value
    hidden: Value
    input_bias: Value | None = None
    hidden_bias: Value | None = None
    projection: Value | None = None


Cell = Callable[[Value, Value, States], States]  # (from the input, from the state, states)


def _chunks(x: Value, count: int) -> list[Value]:
    return p.split(x, x.ndim - 1, [x.shape[-1] // count] * count)


def _lstm_cell(from_input: Value, from_state: Value, states: States) -> States:
    let_in, forget, candidate, let_out = _chunks(from_input + from_state, 4)
    cell = p.sigmoid(forget) * states[1] + p.sigmoid(let_in) * p.tanh(candidate)
    return [p.sigmoid(let_out) * p.tanh(cell), cell]


def _gru_cell(from_input: Value, from_state: Value, states: States) -> States:
    inputs, hidden = _chunks(from_input, 3), _chunks(from_state, 3)
    reset, update = p.sigmoid(inputs[0] + hidden[0]), p.sigmoid(inputs[1] + hidden[1])
    candidate = p.tanh(inputs[2] + reset * hidden[2])
    return [candidate + update * (states[0] - candidate)]


_CELLS: dict[str, Cell] = {
    "lstm": _lstm_cell,
    "gru": _gru_cell,
    "rnn_tanh": lambda from_input, from_state, _: [p.tanh(from_input + from_state)],
    "rnn_relu": lambda from_input, from_state, _: [p.relu(from_input + from_state)],
}


def _step(cell: Cell, from_input: Value, states: States, weights: Weights) -> States:
    hidden, *rest = cell(from_input, linear(states[0], weights.hidden, weights.hidden_bias), states)
    return [hidden if weights.projection is None else linear(hidden, weights.projection), *rest]


def _unrolled(
    cell: Cell, x: Value, states: States, weights: Weights, backward: bool
) -> tuple[Value, States]:
    if x.shape[0] > MAX_UNROLLED_STEPS:
        raise Unsupported(
            f"it must be unrolled over {x.shape[0]:,} steps; the limit is {MAX_UNROLLED_STEPS:,}",
            "export it for a shorter sequence, with its state as an input and an output",
        )
    steps = p.split(linear(x, weights.input, weights.input_bias), 0, [1] * x.shape[0])
    outputs = []
    for step in reversed(steps) if backward else steps:
        states = _step(cell, step, states, weights)
        outputs.append(states[0])
    return p.cat(outputs[::-1] if backward else outputs, 0), states


def _lstm_layer(x: Value, states: States, weights: Weights, backward: bool) -> tuple[Value, States]:
    """Caffe's own LSTM, whose last two gates are the other way round."""

    def reordered(weight: torch.Tensor) -> torch.Tensor:
        return weight.unflatten(0, (4, -1))[[0, 1, 3, 2]].flatten(0, 1)

    def in_order(sequence: Value) -> Value:
        return p.gather(sequence, 0, range(x.shape[0])[::-1]) if backward else sequence

    size = weights.hidden.shape[1]
    biases = [b.tensor for b in (weights.input_bias, weights.hidden_bias) if b is not None]
    blobs = [weights.input.tensor, sum(biases, torch.zeros(4 * size)), weights.hidden.tensor]
    output, *states = builder().add(
        "LSTM",
        [in_order(x), as_value(torch.ones(x.shape[:2])), *states],  # ones: no sequence restarts
        [(*x.shape[:2], size), states[0].shape, states[1].shape],
        {"num_output": size, "expose_hidden": True},
        [reordered(blob) for blob in blobs],
    )
    return in_order(output), states


def recurrent(
    cell: Cell,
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
            if cell is _lstm_cell and weights.projection is None and has_layer("LSTM"):
                output, states = _lstm_layer(x, states, weights, backward)
            else:
                output, states = _unrolled(cell, x, states, weights, backward)
            directions.append(output)
            finals.append(states)
        x = p.cat(directions, 2)
    x = p.move_axis(x, 0, 1) if batch_first else x
    return [x, *(p.cat(states, 0) for states in zip(*finals, strict=True))]


def single_step(cell: Cell, x: Value, states: Value | States, *parameters: Value) -> States:
    weights, states = Weights(*parameters), [states] if isinstance(states, Value) else states
    return _step(cell, linear(x, weights.input, weights.input_bias), states, weights)


for _name, _cell in _CELLS.items():
    lowers(f"{_name}.input")(functools.partial(recurrent, _cell))
    lowers(f"{_name}_cell")(functools.partial(single_step, _cell))

refuses(
    "_pack_padded_sequence",
    *(f"{name}.data" for name in _CELLS),
    reason="a packed sequence's shape depends on the lengths",
    remedy="run the RNN on the padded batch",
)
