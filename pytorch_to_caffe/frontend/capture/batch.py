"""Gathers evidence that a model does the same to each sample at other batch sizes."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from ...diagnostics import THE_INPUT, THE_MODEL, Origin
from .batch_size import watch_batch_size
from .comparison import Comparison, relative_error
from .probes import noise_like
from .reachable import ATOMS
from .sizes import watching_sizes
from .trace import Layout, Node, Trace, find
from .tracer import Pass, Tracer

_SIZE_PARAMETERS = frozenset({"size", "sizes", "shape", "N"})  # the result's shape shows these
_PICKS_SAMPLES = ("aten::index", "aten::take", "aten::embedding")
_FEW_ELEMENTS = 2**20
_TOLERANCE = 0.02  # kernels round differently at other sizes; mixed samples differ far more


def outline(nodes: Sequence[Node]) -> list[Any]:
    """Describe calls without their tensors, to tell later whether the model still makes them."""
    numbers = tuple(ATOMS)
    return [
        (n.key, [s.shape for s in n.results], repr(list(find(numbers, (n.args, n.kwargs)))))  # type: ignore[arg-type]
        for n in nodes
    ]


def what_fixes_batch(tracer: Tracer, exported: list[Any] | None) -> Origin | None:
    """Trace at the example's size, at a larger one and at 1. Return the first call that differs.

    If none does, return the first test in Python that any other size would change.
    ``exported`` is the outline of the trace that was exported. Nothing can be shown about that
    trace if the model has changed since.
    """
    inputs, batch = tracer.forward.example.tensors, tracer.forward.example.batch_size
    if batch is None:
        return THE_INPUT

    def record(tensors: Sequence[Tensor]) -> Pass:
        with watching_sizes(functools.partial(watch_batch_size, (1, batch))):
            return tracer.record(tensors)

    try:
        first = record(inputs)
    except Exception:
        return THE_MODEL
    if exported is not None and outline(first.trace.live_nodes()) != exported:
        return THE_MODEL
    elements = sum(math.prod(s.shape) for node in first.trace.nodes for s in node.results)
    larger = batch + (7 if elements < _FEW_ELEMENTS else 1)  # further shows more, but takes longer
    for size in sorted({1, larger} - {batch}):
        try:
            second = record([_resized(tensor, size) for tensor in inputs])
        except Exception:  # as x.view(1, -1) does
            return tracer.recorder.latest_origin or THE_MODEL
        if origin := _AcrossSizes(first.trace, second.trace, batch, size).first_difference():
            return origin
        if _last_sample_differs(first, second):
            return next(iter(first.trace.along_batch), THE_MODEL)
    # By the last pass, a shape that the model caches follows the batch too.
    return next(iter(second.trace.batch_branches), None)


def _resized(tensor: Tensor, size: int) -> Tensor:
    """Make a batch that ends with the example's last sample, after other samples."""
    others = tensor[-1:].expand(size - 1, *tensor.shape[1:])
    if tensor.is_floating_point():
        others = noise_like(others)
    elif tensor.ndim > 1:  # integers may be indices, so only their order changes
        others = others.flip(-1)
    return torch.cat([others, tensor[-1:]])


def _last_sample_differs(first: Pass, second: Pass) -> bool:
    def last_sample(run: Pass) -> list[Tensor]:
        batch = run.trace.inputs[0].shape[0]
        return [t.flatten()[t.numel() - t.numel() // batch :] for t in run.outputs]

    return relative_error(last_sample(second), last_sample(first)) > _TOLERANCE


class _AcrossSizes(Comparison):
    """Compares traces of two batch sizes. Axis 0 must grow with the batch, and nothing else."""

    def __init__(self, first: Trace, second: Trace, batch: int, size: int) -> None:
        super().__init__(first, second)
        self._sizes = batch, size
        self._picks_samples = False

    def same_arguments(self, one: Node, other: Node) -> bool:
        self._picks_samples = str(one.key).startswith(_PICKS_SAMPLES)
        if one.operator is None or other.operator is None:
            return super().same_arguments(one, other)
        return self.same(_without_sizes(one), _without_sizes(other))

    def same_shape(self, one: Sequence[int], other: Sequence[int]) -> bool:
        batch, size = self._sizes
        return bool(one and other) and one[0] * size == other[0] * batch and one[1:] == other[1:]

    def same_layout(self, one: Layout, other: Layout) -> bool:
        same_place = (one.strides[1:], one.offset) == (other.strides[1:], other.offset)
        return same_place and self.same_shape(one.shape, other.shape)

    def same_constant(self, one: Tensor, other: Tensor) -> bool:
        """Also allow repeats of one sample's values, as ``grid.expand(len(x), -1)`` gives."""
        batch, size = self._sizes
        if self._picks_samples or not self.same_shape(one.shape, other.shape) or len(one) % batch:
            return super().same_constant(one, other)
        rows = torch.cat([one.reshape(batch, -1), other.reshape(size, -1)])
        return super().same_constant(rows, rows[:1].expand_as(rows))


def _without_sizes(node: Node) -> dict[str, Any]:
    assert node.operator is not None
    arguments = node.operator.arguments(node.args, node.kwargs)
    return {name: value for name, value in arguments.items() if name not in _SIZE_PARAMETERS}
