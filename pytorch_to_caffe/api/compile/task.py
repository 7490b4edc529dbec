"""Checks the task against the model's outputs, before the long work starts."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from torch import Tensor

from ...ambient import float32_defaults
from ...diagnostics import ExportError, Message, Setting
from ...ir import Graph
from ...ir.outputs import described, sample_axes
from ...quantize.accuracy.gate import require_share
from ...tasks import Task
from .frontend import Frontend


def require_model_share(frontend: Frontend) -> None:
    """Refuse a bar on the agreement, if the model's outputs give no share without a task."""
    with float32_defaults():
        outputs = frontend.program.run(frontend.program.example.tensors)
    with frontend.converted() as converted, float32_defaults():
        if not (converted.blockers or converted.trace.blockers):
            require_share(converted.graph, outputs)


def resolved_task(
    task: Task, graph: Graph, outputs: Sequence[Tensor], state: Mapping[int, int]
) -> Task:
    """Settle the task's open settings, from the model's graph and its outputs for the example."""
    shape = next(blob.shape for n, blob in enumerate(graph.inputs) if n not in state)
    if (shape or (1,))[0] > 1 and None in sample_axes(graph):
        reason = f"An output has no axis for the {shape[0]} samples of the example, so the "
        way_out = " cannot tell them apart. Give an example of one sample."
        raise ExportError(Message(reason, Setting("task"), way_out))
    is_channels_last = len(shape) == 4 and shape[3] < min(shape[1], 5)
    height, width = shape[1:3] if is_channels_last else (1, 1, *shape)[-2:]
    return task.resolved(described(graph, outputs, state.values()), (height, width))
