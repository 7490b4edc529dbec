"""Writes a stage as a C function that works on the tensors as the chip holds them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import torch
from torch import Tensor

from ...ir import Blob, ops
from ...ir.plan import Transfer
from ...ir.pointwise import Pointwise
from ..host.c.prelude import INCLUDES, prelude
from ..host.c.views import Array, Formula, View
from ..host.c.writer import CWriter
from ..host.constants import Constants
from ..host.ops import write_graph
from ..host.text import Identifiers
from .stages import Stage
from .tensors import BoardTensor

# These take a few instructions, and fuse with the work after them. A table would cost more.
_CHEAP = (
    *(Transfer, ops.Scale, ops.Bias, ops.Affine, ops.Add, ops.Multiply, ops.Clamp),
    *(ops.ReLU, ops.ReLU6, ops.LeakyReLU, ops.HardSwish, ops.HardSigmoid),
)


class Source:
    """One generated C file: its functions, and the constants and the arena that they share."""

    def __init__(self, tensors: Sequence[BoardTensor], struct: str) -> None:
        self.tensors, self.struct = tensors, struct
        self.constants, self.identifiers = Constants(), Identifiers()
        self.arena_floats = 0
        self._functions: list[str] = []
        self._code: list[str] = []

    def data(self, tensor: BoardTensor) -> str:
        return f"tensors[{self.tensors.index(tensor)}].data"

    def constant(self, role: str, values: Tensor) -> View:
        stored = self.constants.add(self.identifiers.new(role), values.contiguous().numpy())
        self._code.append(stored.name)
        return CWriter(self.constants).load(stored)

    def add(self, function: str) -> None:
        """Add a function that holds none of the user's text."""
        self._functions.append(function)
        self._code.append(function)

    def add_body(self, name: str, parameters: dict[str, str], writer: CWriter) -> None:
        """Add a writer's statements as a function. The constants and the arena come last."""
        last = {"constants": f"const struct {self.struct} *restrict ", "arena": "float *restrict "}
        self._functions.append(writer.body.function(name, parameters | last, "static "))
        self._code.append(writer.body.code)
        self.arena_floats = max(self.arena_floats, writer.body.arena.size)

    def add_stage(self, stage: Stage, name: str) -> str:
        """Add a ``board_work``, and give its name."""
        if not stage.targets:
            return "NULL"
        names = {each: self.identifiers.new(each.name) for each in (*stage.sources, *stage.targets)}
        writer = CWriter(self.constants)
        self._write(stage, names, writer)
        parameters = {
            name: f"{'const ' * (tensor in stage.sources)}{tensor.c_type} *restrict "
            for tensor, name in names.items()
        }
        self.add_body(f"compute_{name}", parameters, writer)
        arguments = ", ".join([*map(self.data, names), "constants", "arena"])
        head = (
            f"static int {name}(const board_tensor *tensors, const void *constants, float *arena)"
        )
        self.add(f"{head}\n{{\n    return compute_{name}({arguments}) != HOST_OK;\n}}")
        return name

    def text(self, head: str, tail: Sequence[str]) -> str:
        known = f"enum {{ HOST_OK, HOST_BAD_INDEX }};\nstruct {self.struct};"
        before = prelude(self.constants, "\n".join(self._code), self.struct)
        parts = [head, INCLUDES, known, *before, *self._functions, *tail]
        return "\n\n".join(filter(None, parts)) + "\n"

    def _write(self, stage: Stage, names: dict[BoardTensor, str], writer: CWriter) -> None:
        graph, targets = stage.graph, dict(zip(stage.graph.outputs, stage.targets, strict=True))
        given: dict[Blob, Array] = {}
        for blob, tensor in zip(graph.inputs, stage.sources, strict=True):
            writer.begin(self.identifiers.new(tensor.name))
            given[blob] = writer.reshape(tensor.read(names[tensor]), blob.shape)
            for result, table in _tables(stage, blob, tensor):
                looked_up = self._looked_up(tensor.view(names[tensor]), table)
                if table.is_floating_point():
                    given[result] = writer.reshape(looked_up, result.shape)
                else:
                    target = targets.pop(result)
                    writer.copy(target.view(names[target]), looked_up)
        rest = graph.extract(list(given), list(targets))
        results = write_graph(writer, rest, list(given.values()), self.identifiers)
        for x, target in zip(results, targets.values(), strict=True):
            writer.copy(target.view(names[target]), target.rounded(writer.reshape(x, target.shape)))

    def _looked_up(self, numbers: View, table: Tensor) -> Formula:
        """Give each number's entry in a table of the shape (channels, 256)."""
        shape, is_shared = numbers.shape, bool((table == table[:1]).all())
        rows = self.constant("table", table[:1] if is_shared else table)
        zeros = rows.changed(
            lambda x: x[(None, slice(None), 128, *[None] * (len(shape) - 2))].expand(shape)
        )
        return Formula("(&{1})[{0}]", (numbers, zeros), shape)


def _tables(stage: Stage, source: Blob, tensor: BoardTensor) -> Iterator[tuple[Blob, Tensor]]:
    """Find the functions of one int8 number. Give each result with its 256 values by channel.

    A result that a net takes is given as that net's numbers.
    """
    if tensor.dtype != "int8" or source.shape[:2] != tensor.shape[:2] or len(source.shape) < 2:
        return
    graph = stage.graph
    function = Pointwise.of(source, graph.readers(), graph.outputs)
    levels = torch.arange(-128, 128)[:, None].expand(-1, source.shape[1]) * 2.0**-tensor.position
    values, targets = function.values(levels), dict(zip(graph.outputs, stage.targets, strict=True))
    for blob in function.exits:
        target, (nodes, _) = targets.get(blob), graph.needed_for([blob], {source})
        if target and target.dtype == "int8" and target.shape == tensor.shape:
            yield blob, target.numbers(values[blob].T)
        elif not all(isinstance(node.op, _CHEAP) for node in nodes):
            yield blob, values[blob].T
