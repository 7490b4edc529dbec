"""Adds the board's program to a deployment's folder."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from torch import Tensor

from ...backend.board import BOARD, Chip, Program, board_files, board_readme, float_nets
from ...ir import HostStep, NetStep, Node, Op, Plan
from ...quantize.rounded import RoundedNet
from ...quantize.scheme import Scheme, scheme_for
from ...targets import Target

APP = "app"


def write_board(plan: Plan, target: Target, folder: Path, sample: Sequence[Tensor]) -> list[str]:
    """Write the program, and give its lines for the README. ``sample`` is for its self-test."""
    if not plan.can_run:
        return ["There is none, since only the name of a custom layer is known."]
    bundler, scheme = target.bundler(), target.int8()
    rounded = None
    if plan.grids and isinstance(scheme, Scheme):
        rounded = RoundedNet(plan, scheme_for(plan, scheme))

    def on_chip(node: Node) -> Op:
        return rounded.ops[node] if rounded else node.op

    def simulate(net: NetStep, inputs: Sequence[Tensor]) -> list[Tensor]:
        for step in plan.steps:
            if isinstance(step, HostStep) and step.done_by_chip and step.writes[0] in net.reads:
                inputs = step.graph.run(*inputs)
        alone = Plan.of(net).joined()
        if rounded is None:
            return alone.run(*inputs)
        return alone.run(*inputs, hook=lambda node, xs: rounded.compute(node, xs, rounded.grids))

    in_int8, layout = (
        bundler.int8_nets(plan),
        bundler.input_layout if bundler.chip_normalizes else None,
    )
    program = Program(plan, Chip(in_int8 is not None, layout))
    pc = in_int8 or float_nets(program, on_chip)
    (folder / BOARD).mkdir()
    for name, content in board_files(program, pc, bundler.runner, sample, simulate).items():
        (folder / name).write_bytes(content)
    return list(board_readme(program, pc, bundler.runner))
