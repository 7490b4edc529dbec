"""The values that ``app --self-test`` checks. Its image is a pattern, and none of the user's."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence

import torch
from torch import Tensor

from ...ir import Graph, NetStep
from .frames import Framed
from .program import Program
from .stages import Stage
from .tensors import BoardTensor

Simulate = Callable[[NetStep, Sequence[Tensor]], list[Tensor]]
"""Computes one net as the simulation does, from its inputs as real values."""

_ROW_STEP = 37  # as in self_test.c


def self_test(program: Program, sample: Sequence[Tensor], simulate: Simulate) -> Iterator[bytes]:
    """``sample`` holds the plan's inputs. Those that take frames are not used."""
    staged, plan = program.staged, program.staged.plan
    held: dict[BoardTensor, Tensor] = {}

    def store(tensor: BoardTensor, values: Tensor) -> None:
        held[tensor] = tensor.numbers(values).reshape(tensor.shape).float() * 2.0**-tensor.position

    for position in [*program.frames, *plan.state]:
        if frame := program.frames.get(position):
            pixels = _pattern(frame)
            yield pixels.numpy().tobytes()
            store(frame.tensor, _converted(frame, pixels))
        else:
            store(staged.inputs[position], sample[position])
            yield staged.inputs[position].file(sample[position])
    for number, (_, net, stage) in enumerate(staged.steps):
        if stage:
            for tensor, x in zip(stage.targets, _run(stage, held), strict=True):
                store(tensor, x)
        if net >= 0:
            step, count = plan.nets[net], len(plan.nets[net].reads)
            outputs = simulate(step, [held[tensor] for tensor in staged.ports[net][:count]])
            for tensor, x in zip(staged.ports[net][count:], outputs, strict=True):
                store(tensor, x)
        yield from (
            tensor.file(held[tensor]) for tensor in program.tensors if tensor.step == number
        )
    if columns := program.ending.columns:
        whole = program.ending.whole
        ends = Stage(
            Graph(whole.inputs, whole.nodes, [blob for blob, _ in columns]),
            program.ending.sources,
            [],
        )
        parts = (
            x.flatten()[places] for x, (_, places) in zip(_run(ends, held), columns, strict=True)
        )
        rows = torch.cat(list(parts), 1)
        for run in program.ending.runs:
            yield rows[run.rows.start : run.rows.stop : _ROW_STEP].numpy().tobytes()


def _run(stage: Stage, held: dict[BoardTensor, Tensor]) -> list[Tensor]:
    pairs = zip(stage.sources, stage.graph.inputs, strict=True)
    return stage.graph.run(*(held[tensor].reshape(blob.shape) for tensor, blob in pairs))


def _pattern(frame: Framed) -> Tensor:
    """Draw soft waves and a few edges, as RGB in the shape (N, H, W, 3)."""
    height, width = frame.meaning.size
    y, x = torch.linspace(0, 1, height)[:, None, None], torch.linspace(0, 1, width)[:, None]
    phases = torch.arange(3 * frame.tensor.shape[0]).reshape(-1, 1, 1, 3) * 0.7
    waves = (7 * x + phases).sin() * (5 * y - phases).cos() + 0.3 * (
        23 * x * y + phases
    ).sin().sign()
    pixels = (128 + 80 * waves).round().to(torch.uint8)
    return pixels[..., :1].expand_as(pixels).contiguous() if frame.meaning.channels == 1 else pixels


def _converted(frame: Framed, pixels: Tensor) -> Tensor:
    rows = zip(frame.table, frame.colours, strict=True)
    numbers = torch.stack(
        [row[pixels[..., c].long()] for row, c in rows], 3 if frame.is_image_last else 1
    )
    return numbers.float() * 2.0**-frame.tensor.position
