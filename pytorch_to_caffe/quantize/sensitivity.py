"""How much the model's outputs depend on each blob of the nets, also through the host's steps."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from ..ir import Blob, Node, Plan, ops
from .rounded import Inputs

_SQUASHING = (ops.Softmax, ops.Sigmoid)
_FAINT = 1e-3  # the weight of a net's own outputs, in case no gradient comes through the host


class Probed(NamedTuple):
    value: Tensor
    gradient: Tensor
    """For a small error ``e``, ``(gradient * e).sum() ** 2`` estimates the outputs' noise."""


class Prober:
    """Runs a plan in float, and sends random signs back from its outputs."""

    def __init__(self, plan: Plan) -> None:
        self._whole, self._generator = plan.joined(), torch.Generator().manual_seed(0)
        self._inside = {blob for net in plan.nets for blob in net.graph.blobs()}
        self._exits = {blob for net in plan.nets for blob in net.graph.outputs}
        # A last Softmax or Sigmoid hides what the surest samples depend on, so its logits count.
        weighted = [n for net in plan.nets for n in net.graph.nodes if n.macs and n.op.weights]
        before, _ = self._whole.needed_for([node.outputs[0] for node in weighted], set())
        squashing = {node for node in self._whole.nodes if isinstance(node.op, _SQUASHING)}
        self._last = squashing.difference(before)

    def watch(self, inputs: Inputs, see: Callable[[Node, Blob, Tensor], None]) -> None:
        """Only run forward, and show each blob of the nets."""

        def hook(node: Node, given: list[Tensor]) -> list[Tensor]:
            results = node.op.outputs(*given)
            for blob, x in zip(node.outputs, results, strict=True):
                if blob in self._inside:
                    see(node, blob, x)
            return results

        self._whole.run(*inputs, hook=hook)

    def probe(self, inputs: Inputs) -> dict[Blob, Probed]:
        """Give the value and the gradient of each blob of the nets."""
        values: dict[Blob, Tensor] = {}
        ends: list[Tensor] = []

        def hook(node: Node, given: list[Tensor]) -> list[Tensor]:
            with torch.set_grad_enabled(node not in self._last):
                results = node.op.outputs(*given)
            if node in self._last or not any(x.requires_grad for x in results):  # as an argmax
                ends.extend(x for x in given if x.requires_grad)
                results = [x.detach() for x in results]
            for blob, x in zip(node.outputs, results, strict=True):
                if blob in self._inside:
                    values[blob] = x if x.requires_grad else x.requires_grad_()
                elif x.requires_grad:  # a root or a mask on the host may have no finite slope
                    x.register_hook(lambda slope: None if slope is None else _finite(slope))
            return results

        ends += self._whole.run(*inputs, hook=hook)
        tops = [y for y in ends if y.requires_grad]
        signs = list(map(self._signs, tops))
        for blob in filter(self._exits.__contains__, values):
            tops.append(values[blob])
            signs.append(self._signs(values[blob]) * _FAINT)
        found = torch.autograd.grad(tops, list(values.values()), signs, materialize_grads=True)
        pairs = zip(values.items(), found, strict=True)
        return {blob: Probed(x.detach(), _finite(gradient)) for (blob, x), gradient in pairs}

    def _signs(self, y: Tensor) -> Tensor:
        """Draw a sign for each element. Every output counts alike, whatever its size."""
        signs = torch.randint(2, y.shape, generator=self._generator) * 2.0 - 1
        return signs / (float(_finite(y.detach()).norm()) or 1)


def _finite(x: Tensor) -> Tensor:
    return x.nan_to_num(0, 0, 0)
