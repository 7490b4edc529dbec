"""A deployment as the board's library sees it, and the ``model.c`` that says so."""

from __future__ import annotations

import textwrap
from collections.abc import Sequence

from ...data.images import shrinks_tall_images_first
from ...ir import Plan
from ..host.c.syntax import array, braced, literal, string
from .chip import Chip
from .ending import Ending
from .frames import Framed, framed
from .functions import Source
from .stages import Staged
from .tensors import BoardTensor

_HEAD = """\
/* One deployment, for the library in this folder. Written by pytorch_to_caffe. See board.h. */
#include "model.h"

#ifndef BOARD_MODEL
#define BOARD_MODEL model
#endif"""


class Program:
    def __init__(self, plan: Plan, chip: Chip) -> None:
        self.staged = staged = Staged(plan, chip)
        taken = [n for n in range(len(plan.inputs)) if n not in plan.state]
        self.frames = {position: framed(staged, position) for position in taken}
        """For each input but the state. None if it takes floats."""
        self.ending = Ending(staged)
        inputs = [staged.inputs[n] for n in range(len(plan.inputs)) if not self.frames.get(n)]
        inputs += [frame.tensor for frame in self.frames.values() if frame]
        ports = [tensor for of_net in staged.ports for tensor in of_net]
        targets = [tensor for stage in staged.stages for tensor in stage.targets]
        self.tensors: list[BoardTensor] = list(dict.fromkeys([*ports, *inputs, *targets]))
        self.source = Source(self.tensors, "model_constants")
        self.text = self._written()

    def _written(self) -> str:
        staged, source, index = self.staged, self.source, self.tensors.index
        steps = [
            braced([string(name), net, source.add_stage(stage, f"step_{n}") if stage else "NULL"])
            for n, (name, net, stage) in enumerate(staged.steps)
        ]
        nets = [
            braced([string(net.name), len(net.reads), len(net.writes), index(ports[0])])
            for net, ports in zip(staged.plan.nets, staged.ports, strict=True)
        ]
        last = {frame.tensor for frame in self.frames.values() if frame and frame.is_image_last}
        states = self.ending.states.items()
        tables = {
            "tensor": [tensor.initializer(tensor in last) for tensor in self.tensors],
            "input": [self._input(position, frame) for position, frame in self.frames.items()],
            "net": nets,
            "step": steps,
            "carry": [braced([index(staged.inputs[n]), index(tensor)]) for n, tensor in states],
        }
        ending = self.ending.initializer(source)
        fields = [f".constant_bytes = {source.constants.file_size}"]
        fields.append(f".arena_floats = {source.arena_floats}")
        for kind, rows in tables.items():
            plural = "carries" if kind == "carry" else f"{kind}s"
            fields.append(f".{kind}_count = {len(rows)}")
            fields += [f".{plural} = (const board_{kind}[]){_block(rows)}"] if rows else []
        fields.append(f".ending = {_block(ending)}")
        declared = "extern const board_model BOARD_MODEL;\n"
        return source.text(_HEAD, [f"{declared}const board_model BOARD_MODEL = {_block(fields)};"])

    def _input(self, position: int, frame: Framed | None) -> str:
        if frame is None:
            return braced([f".tensor = {self.tensors.index(self.staged.inputs[position])}"])
        meaning, (method, size) = frame.meaning, frame.meaning.fit
        sides = size if isinstance(size, list) else [size or 0] * 2
        kinds = (f"BOARD_{name.upper()}" for name in (method, meaning.preprocess.interpolation))
        numbers = frame.table.flatten().tolist()
        levels = array(
            f"const {frame.tensor.c_type}",
            list(map(literal, numbers)) if frame.table.is_floating_point() else numbers,
        )
        table = textwrap.fill(levels, 88, subsequent_indent="    ", break_on_hyphens=False)
        fit = next(kinds), braced(sides), next(kinds), int(shrinks_tall_images_first())
        colours = meaning.fill, braced(frame.colours), f"\n    {table}"
        return braced([self.tensors.index(frame.tensor), 1, *fit, *colours])


def _block(rows: Sequence[str]) -> str:
    return "{\n" + textwrap.indent("".join(f"{row},\n" for row in rows), "    ") + "}"
