"""The cells of RNNs, step by step."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from ...diagnostics import Code, Unsupported
from ...diagnostics.limits import MAX_UNROLLED_STEPS
from ..value import Value
from .activations import relu, sigmoid, tanh
from .layout import cat, split
from .products import linear_of

States = list[Value]  # the hidden state, and for an LSTM the cell state


class Weights(NamedTuple):
    input: Value
    hidden: Value
    input_bias: Value | None = None
    hidden_bias: Value | None = None
    projection: Value | None = None


Cell = Callable[[Value, Value, States], States]  # (from the input, from the state, states)


def _chunks(x: Value, count: int) -> list[Value]:
    return split(x, x.ndim - 1, [x.shape[-1] // count] * count)


def _lstm_cell(from_input: Value, from_state: Value, states: States) -> States:
    let_in, forget, candidate, let_out = _chunks(from_input + from_state, 4)
    cell = sigmoid(forget) * states[1] + sigmoid(let_in) * tanh(candidate)
    return [sigmoid(let_out) * tanh(cell), cell]


def _gru_cell(from_input: Value, from_state: Value, states: States) -> States:
    inputs, hidden = _chunks(from_input, 3), _chunks(from_state, 3)
    reset, update = sigmoid(inputs[0] + hidden[0]), sigmoid(inputs[1] + hidden[1])
    candidate = tanh(inputs[2] + reset * hidden[2])
    return [candidate + update * (states[0] - candidate)]


CELLS: dict[str, Cell] = {
    "lstm": _lstm_cell,
    "gru": _gru_cell,
    "rnn_tanh": lambda from_input, from_state, _: [tanh(from_input + from_state)],
    "rnn_relu": lambda from_input, from_state, _: [relu(from_input + from_state)],
}


def step(cell: Cell, from_input: Value, states: States, weights: Weights) -> States:
    """Advance the states by one step, given the input's share of the gates."""
    hidden, *rest = cell(
        from_input, linear_of(states[0], weights.hidden, weights.hidden_bias), states
    )
    return [hidden if weights.projection is None else linear_of(hidden, weights.projection), *rest]


def unrolled(
    cell: Cell, x: Value, states: States, weights: Weights, backward: bool
) -> tuple[Value, States]:
    """Write out every step over a sequence. Returns the output sequence and the last states."""
    if x.shape[0] > MAX_UNROLLED_STEPS:
        raise Unsupported(
            f"it must be unrolled over {x.shape[0]:,} steps; the limit is {MAX_UNROLLED_STEPS:,}",
            "export it for a shorter sequence, with its state as an input and an output",
            Code.TOO_LARGE,
        )
    steps = split(linear_of(x, weights.input, weights.input_bias), 0, [1] * x.shape[0])
    outputs = []
    for from_input in reversed(steps) if backward else steps:
        states = step(cell, from_input, states, weights)
        outputs.append(states[0])
    return cat(outputs[::-1] if backward else outputs, 0), states
