"""Layers that multiply by a matrix, or look up its rows."""

from __future__ import annotations

import torch
import torch.nn.functional as F
from torch import Tensor

from .layer import ANY, Layer, Shapes


class InnerProduct(Layer):
    num_output: int
    bias_term: bool = True
    axis: int = 1
    transpose: bool = False

    def weight_shapes(self, rank: int) -> Shapes:
        matrix = (ANY, self.num_output) if self.transpose else (self.num_output, ANY)
        return {"weight": matrix, "bias": (self.num_output,) if self.bias_term else None}

    def forward(self, x: Tensor) -> Tensor:
        matrix = self.weight.T if self.transpose else self.weight
        return F.linear(x.flatten(self.axis), matrix, self.bias)


class Embed(Layer):
    num_output: int
    input_dim: int
    bias_term: bool = True

    def weight_shapes(self, rank: int) -> Shapes:
        table = self.input_dim, self.num_output
        return {"weight": table, "bias": (self.num_output,) if self.bias_term else None}

    def forward(self, ids: Tensor) -> Tensor:
        return F.embedding(
            ids.long(), self.weight if self.bias is None else self.weight + self.bias
        )


class _Recurrent(Layer):
    """Takes a sequence, a blob that is 0 where it restarts, perhaps a static input, and states.

    Caffe keeps hidden states from one pass to the next. Here each pass starts from zeros.
    """

    block, gates, states = "recurrent_param", 1, 1
    num_output: int
    expose_hidden: bool = False
    static_weight: Tensor
    hidden_weight: Tensor

    def weight_shapes(self, rank: int) -> Shapes:
        rows = self.gates * self.num_output
        has_static = self.bottoms > 2 + self.states * self.expose_hidden
        return {
            "weight": (rows, ANY),
            "bias": (rows,),
            "static_weight": (rows, ANY) if has_static else None,
            "hidden_weight": (rows, self.num_output),
        }

    def step(self, gates: Tensor, keep: Tensor, state: list[Tensor]) -> tuple[Tensor, list[Tensor]]:
        """Give one step's output and the next states."""
        raise NotImplementedError

    def forward(self, x: Tensor, goes_on: Tensor, *rest: Tensor) -> list[Tensor]:
        steps = F.linear(x.flatten(2), self.weight, self.bias)
        if self.static_weight is not None:
            steps = steps + F.linear(rest[0].flatten(1), self.static_weight)
        zeros = torch.zeros(1, x.shape[1], self.num_output, dtype=x.dtype, device=x.device)
        state = list(rest[-self.states :]) if self.expose_hidden else [zeros] * self.states
        outputs = []
        for given, keep in zip(steps, goes_on[..., None], strict=True):
            y, state = self.step(given + F.linear(state[0] * keep, self.hidden_weight), keep, state)
            outputs.append(y)
        return [torch.cat(outputs), *state]


class LSTM(_Recurrent):
    gates, states = 4, 2

    def step(self, gates: Tensor, keep: Tensor, state: list[Tensor]) -> tuple[Tensor, list[Tensor]]:
        let_in, forget, let_out, candidate = gates.chunk(4, -1)
        cell = keep * forget.sigmoid() * state[1] + let_in.sigmoid() * candidate.tanh()
        hidden = let_out.sigmoid() * cell.tanh()
        return hidden, [hidden, cell]


class RNN(_Recurrent):
    output_weight: Tensor
    output_bias: Tensor

    def weight_shapes(self, rank: int) -> Shapes:
        size = self.num_output
        return super().weight_shapes(rank) | {"output_weight": (size, size), "output_bias": (size,)}

    def step(self, gates: Tensor, keep: Tensor, state: list[Tensor]) -> tuple[Tensor, list[Tensor]]:
        hidden = gates.tanh()
        return F.linear(hidden, self.output_weight, self.output_bias).tanh(), [hidden]
