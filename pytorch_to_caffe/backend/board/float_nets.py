"""The nets for ``make pc`` as generated C, in float32, with each rounding that the Plan has."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from torch import Tensor

from ...ir import Blob, Graph, Grid, HostStep, NetStep, Node, Op, Plan
from ...ir.op import Elementwise
from ..host.c.syntax import braced
from ..host.ops import writer_of
from ..host.ops.table import writes
from ..host.writer import T, Writer
from .chip import PcNets
from .functions import Source
from .program import Program
from .stages import Stage

_HEAD = """\
/* Runs the nets on a PC, {arithmetic}. Written by pytorch_to_caffe. */
#include "model.h"

#include <stdlib.h>

#ifndef BOARD_PC
#define BOARD_PC board_pc
#endif"""

_RUNNER = """\
static int open_nets(board *b, const board_net *nets, int net_count)
{{
    (void)nets, (void)net_count;
    b->runtime = malloc((size_t){weights} + (size_t){arena} * sizeof(float) + 1);
    if (!b->runtime)
        return board_fail(b, "There is no memory for the nets.");
    return board_read(b, "board/pc.bin", b->runtime, {weights});
}}

static int run_net(board *b, const board_net *net, int number)
{{
    static board_work *const NETS[] = {nets};
    if (NETS[number](b->tensors, b->runtime, (float *)b->runtime + {weights} / sizeof(float)))
        return board_fail(b, "In %s, an index from the input lies outside its table.", net->stem);
    return 0;
}}

static void close_nets(board *b)
{{
    free(b->runtime);
}}

extern const board_runner BOARD_PC;
const board_runner BOARD_PC = {{open_nets, run_net, close_nets, 1}};"""


class _Rounding(Elementwise):
    grid: Grid

    def run(self, x: Tensor) -> Tensor:
        return self.grid.round(x)


@writes(_Rounding)
def _rounding(w: Writer[T], op: _Rounding, x: T) -> T:
    template, numbers = op.grid.formula()
    return w.formula(template, x, *numbers)


def float_nets(program: Program, on_chip: Callable[[Node], Op]) -> PcNets:
    """``on_chip`` gives a node's op as the chip runs it, with rounded weights."""
    plan, source, functions = program.staged.plan, Source(program.tensors, "net_weights"), []
    for number, (net, ports) in enumerate(zip(plan.nets, program.staged.ports, strict=True)):
        graph = _rounded(net.graph, plan, on_chip) if plan.grids else _in_float(net)
        steps = [step for step in plan.steps if _normalizes(step, net)]
        reads = steps[0].reads if steps else net.reads
        graph = Plan(reads, [*steps, replace(net, graph=graph)], net.writes, plan.shapes).joined()
        stage = Stage(graph, ports[: len(reads)], ports[len(reads) :])
        functions.append(source.add_stage(stage, f"net_{number}"))
    arithmetic = "with the simulation's roundings" if plan.grids else "in float32"
    sizes = {"weights": source.constants.file_size, "arena": source.arena_floats}
    runner = _RUNNER.format(nets=braced(functions or ["NULL"]), **sizes)
    text = source.text(_HEAD.format(arithmetic=arithmetic), [runner])
    return PcNets(text, source.constants.file(), arithmetic)


def _normalizes(step: HostStep | NetStep, net: NetStep) -> bool:
    return isinstance(step, HostStep) and step.done_by_chip and step.writes[0] in net.reads


def _in_float(net: NetStep) -> Graph:
    """Give the net's own layers, or its part of the model if the host has no code for one."""
    is_known = all(writer_of(node.op) for node in net.graph.nodes)
    return net.graph if is_known or not net.source else net.source


def _rounded(net: Graph, plan: Plan, on_chip: Callable[[Node], Op]) -> Graph:
    assert plan.grids
    graph, grids, copies = (
        Graph([replace(blob) for blob in net.inputs]),
        plan.grids.blobs,
        dict[Blob, Blob](),
    )

    def keep(blobs: list[Blob], made: list[Blob]) -> None:
        for blob, x in zip(blobs, made, strict=True):
            copies[blob] = graph.add(_Rounding(grids[blob]), x) if blob in grids else x

    keep(net.inputs, graph.inputs)
    for node in net.nodes:
        graph.nodes.append(
            same := Node.of(on_chip(node), [copies[b] for b in node.inputs], node.origin)
        )
        keep(node.outputs, same.outputs)
    graph.outputs = [copies[blob] for blob in net.outputs]
    return graph
