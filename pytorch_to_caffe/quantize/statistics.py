"""How large each channel is, and how much the outputs depend on it."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from ..ir import Blob, Graph, Node, Plan, ops
from .calibration import not_finite
from .linear import planes
from .rounded import Inputs

_PROBES = 16  # batches that are also run backwards
_LEAST_GAIN = 1e-3  # of the mean: a channel that the samples leave idle may matter for others


@dataclass
class Channels:
    """One number per channel of a blob."""

    largest: Tensor
    variance: Tensor
    gain: Tensor
    """The relative noise in the net's outputs, per unit of noise power in this channel."""


def measure_channels(plan: Plan, batches: Sequence[Inputs]) -> dict[Blob, Channels]:
    """Run the float plan. Some batches also send random signs back from each net's outputs."""
    whole, generator = plan.joined(), torch.Generator().manual_seed(0)
    entries = {blob for net in plan.nets for blob in net.graph.inputs}
    on_chip = {node for net in plan.nets for node in net.graph.nodes}
    ends = [blob for net in plan.nets for blob in _ends(net.graph)]
    found: dict[Blob, Channels] = {}
    probed = batches[:: -(-len(batches) // _PROBES)]
    values: dict[Blob, Tensor] = {}

    def hook(node: Node, inputs: list[Tensor]) -> list[Tensor]:
        if node not in on_chip and entries.isdisjoint(node.outputs):
            return node.op.outputs(*inputs)
        with torch.set_grad_enabled(probing and node in on_chip):
            results = node.op.outputs(*inputs)
        if node not in on_chip:
            results = [x.detach().requires_grad_(probing) for x in results]
        for blob, x in zip(node.outputs, results, strict=True):
            if x.ndim > 1:
                rows = planes(x)
                zeros = torch.zeros(3, x.shape[1], dtype=torch.float64)
                channels = found.setdefault(blob, Channels(*zeros))
                largest = torch.maximum(rows.amax(1), -rows.amin(1))
                if not largest.isfinite().all():
                    raise not_finite(node)
                channels.largest = torch.maximum(channels.largest, largest)
                if probing and x.requires_grad:
                    values[blob] = x
        return results

    means: dict[Blob, list[Tensor]] = {}
    for inputs in batches:
        probing = any(inputs is chosen for chosen in probed)
        whole.run(*inputs, hook=hook)
        for blob, gradient in _gradients(values, ends, generator):
            rows, channels = planes(values[blob]), found[blob]
            mean = rows.mean(1, keepdim=True)
            means.setdefault(blob, []).append(mean[:, 0])
            channels.variance += (rows - mean).square_().mean(1) / len(probed)
            # A zero stays exact, so it takes no noise.
            channels.gain += (planes(gradient) * rows.sign()).square_().sum(1) / len(probed)
        values.clear()
    for blob, seen in means.items():
        found[blob].variance += torch.stack(seen).var(0, correction=0)
        found[blob].gain += _LEAST_GAIN * found[blob].gain.mean()
    return found


def _ends(net: Graph) -> Iterable[Blob]:
    """Give the outputs, or their logits. A Softmax hides what the surest samples depend on."""
    writers = net.writers()
    for output in net.outputs:
        end = blob = output
        while (node := writers.get(blob)) and len(node.inputs) == 1 and not node.op.weights:
            blob = node.inputs[0]
            if isinstance(node.op, (ops.Softmax, ops.Sigmoid)):
                end = blob
        yield end


def _gradients(
    values: dict[Blob, Tensor], ends: Sequence[Blob], generator: torch.Generator
) -> Iterable[tuple[Blob, Tensor]]:
    outputs = [values[blob] for blob in ends if blob in values]
    if not outputs:
        return []
    with torch.enable_grad():
        probe = torch.zeros(())
        for y in outputs:
            signs = torch.randint(2, y.shape, generator=generator) * 2.0 - 1
            probe = probe + (y * signs).sum() / (float(y.detach().norm()) or 1)
    found = torch.autograd.grad(probe, list(values.values()), allow_unused=True)
    return [(blob, g) for blob, g in zip(values, found, strict=True) if g is not None]
