"""Recurrent layers."""

from __future__ import annotations

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from ..bounds import NOT_NEGATIVE, Bounds
from ..op import Fields, Op
from ..shapes import Shape, require
from ..weight import Weight, optional_tensor

_TANH = Bounds(-1.0, 1.0)


class Recurrent(Op):
    """One direction of one layer of an RNN, with PyTorch's weights.

    It takes a (steps, batch, features) sequence and the states, each (1, batch, size). It gives
    the output sequence and the final states.
    """

    is_continuous = True
    cell: str
    """lstm, gru, rnn_tanh or rnn_relu."""
    backward: bool
    input_weight: Weight
    hidden_weight: Weight
    input_bias: Weight | None = None
    hidden_bias: Weight | None = None
    projection: Weight | None = None

    def infer(self, x: Shape, *states: Shape) -> list[Shape]:
        require(x[2] == self.input_weight.shape[1], x, self.input_weight.shape)
        return [(*x[:2], self.hidden_weight.shape[1]), *states]

    def run(self, x: Tensor, *states: Tensor) -> list[Tensor]:
        step: Any = _lstm_cell if self.cell == "lstm" else getattr(torch, f"{self.cell}_cell")
        outputs = []
        biases = map(optional_tensor, (self.input_bias, self.hidden_bias))
        weights = self.input_weight.tensor, self.hidden_weight.tensor, *biases
        now = [state[0] for state in states]
        for row in x.flip(0) if self.backward else x:
            now = list(step(row, now, *weights)) if now[1:] else [step(row, now[0], *weights)]
            if self.projection is not None:
                now[0] = now[0] @ self.projection.tensor.T
            outputs.append(now[0])
        return [torch.stack(outputs[::-1] if self.backward else outputs), *(s[None] for s in now)]

    def macs(self, x: Shape, *states: Shape) -> int:
        return x[0] * x[1] * sum(weight.size for weight in self.weights if weight.ndim == 2)

    def bounds(self, x: Bounds, *states: Bounds, shapes: list[Shape]) -> list[Bounds]:
        hidden = NOT_NEGATIVE if self.cell == "rnn_relu" else _TANH
        if self.cell == "gru":  # it blends with the old state
            hidden = hidden.including(states[0])
        if self.projection is not None:
            hidden = hidden.weighted(self.projection)
        return [hidden, hidden, *(_memory(cell, shapes[0][0]) for cell in states[1:])]


def _memory(start: Bounds, steps: int) -> Bounds:
    """Bound an LSTM's cell state, which grows by at most 1 in each step."""
    return Bounds.around_zero(start.largest + steps)


def _lstm_cell(x: Tensor, states: list[Tensor], *weights: Any) -> list[Tensor]:
    """Compute ``torch.lstm_cell``, also for a hidden state that a projection has made smaller."""
    gates = F.linear(x, *weights[::2]) + F.linear(states[0], *weights[1::2])
    let_in, forget, candidate, let_out = gates.chunk(4, 1)
    memory = forget.sigmoid() * states[1] + let_in.sigmoid() * candidate.tanh()
    return [let_out.sigmoid() * memory.tanh(), memory]


class LSTM(Op):
    """Caffe's layer. Its gates are in the order input, forget, output, candidate.

    Its second input is 0 at each step where a sequence restarts, and 1 elsewhere.
    """

    is_continuous = True
    layer, naming_rank = "LSTM", 6
    input_weight: Weight
    bias: Weight
    hidden_weight: Weight

    def infer(self, x: Shape, goes_on: Shape, hidden: Shape, cell: Shape) -> list[Shape]:
        require(goes_on == x[:2], x, goes_on)
        return [(*x[:2], self.hidden_weight.shape[1]), hidden, cell]

    def run(self, x: Tensor, goes_on: Tensor, hidden: Tensor, cell: Tensor) -> list[Tensor]:
        steps, outputs = F.linear(x, self.input_weight.tensor, self.bias.tensor), []
        for step, keep in zip(steps, goes_on[..., None], strict=True):
            gates = step + F.linear(hidden * keep, self.hidden_weight.tensor)
            let_in, forget, let_out, candidate = gates.chunk(4, -1)
            cell = keep * forget.sigmoid() * cell + let_in.sigmoid() * candidate.tanh()
            hidden = let_out.sigmoid() * cell.tanh()
            outputs.append(hidden)
        return [torch.cat(outputs), hidden, cell]

    def macs(self, x: Shape, *others: Shape) -> int:
        return x[0] * x[1] * (self.input_weight.size + self.hidden_weight.size)

    def fields(self, *shapes: Shape) -> Fields:
        size = self.hidden_weight.shape[1]
        return {"recurrent_param": {"num_output": size, "expose_hidden": True}}

    def bounds(self, *inputs: Bounds, shapes: list[Shape]) -> list[Bounds]:
        return [_TANH, _TANH, _memory(inputs[3], shapes[0][0])]
