"""Puts the two files together: the steps, ``host_run``, and all that they need."""

from __future__ import annotations

import hashlib
import math
from collections.abc import Iterator, Mapping, Sequence
from string import Template
from typing import NamedTuple

from ....ir import Shape
from ....ir.plan import HostStep, NetStep, Plan
from ...buffers import BufferFormat
from ..constants import Constants
from ..library import read_source
from ..ops import write_graph
from ..text import Identifiers, explained, input_lines
from .buffers import converters
from .prelude import INCLUDES, prelude
from .syntax import array, braced, comment, string
from .views import View
from .writer import CWriter

_HEAD = """\
/* The host's share of a deployment, written by pytorch_to_caffe. See host.h. */
#include "host.h"

"""
_RUN_PARAMETERS = {
    "forward": "host_forward ",
    "context": "void *",
    "constants": "const host_constants *",
    "arena": "float *",
    "inputs": "const float *const *",
    "outputs": "float *const *",
}


class _Function(NamedTuple):
    source: str
    code: str
    """Its statements, without any of the user's text."""
    arena_size: int


def c_files(plan: Plan, constants: Constants, formats: Sequence[BufferFormat]) -> tuple[str, str]:
    """Write the header and the source."""
    identifiers = Identifiers()
    names = {value: identifiers.new(value) for value in plan.shapes}
    steps = {
        step: _step(step, names, CWriter(constants), identifiers)
        for step in plan.steps
        if isinstance(step, HostStep)
    }
    run = _run(plan, names, steps, CWriter(constants))
    functions, buffers = [*steps.values(), run], converters(formats)
    code = "\n".join([*(function.code for function in functions), *buffers.definitions])
    nets = [step for step in plan.steps if isinstance(step, NetStep)]
    source = [
        _HEAD + INCLUDES,
        *_tables(plan, nets),
        *prelude(constants, code, "host_constants"),
        *buffers.definitions,
        *(function.source for function in functions),
    ]
    exported = ["host_run", "host_inputs", "host_outputs", "host_nets", *buffers.names]
    exported += ["host_arena_floats", "host_constant_bytes"]
    exported += [f"host_{kind}_count" for kind in ("input", "output", "net")]
    header = Template(read_source(__package__, "header.h")).substitute(
        mark=hashlib.sha256("".join(source).encode()).hexdigest()[:16].upper(),
        arena_floats=max(run.arena_size, 1),
        constant_bytes=constants.file_size,
        input_count=len(plan.inputs),
        output_count=len(plan.outputs),
        net_count=len(nets),
        meanings="\n".join(f" * {line}" for line in input_lines(plan)),
        prefixed="\n".join(f"#define {name} HOST_JOIN(HOST_PREFIX, {name})" for name in exported),
        converters="".join(f"\n{declaration}\n" for declaration in buffers.declarations),
    )
    return header, "\n\n".join(filter(None, source)) + "\n"


def _step(
    step: HostStep, names: Mapping[str, str], writer: CWriter, identifiers: Identifiers
) -> _Function:
    inputs = [View.new(names[blob.name], blob.shape, is_given=True) for blob in step.graph.inputs]
    outputs = write_graph(writer, step.graph, inputs, identifiers)
    for x, value in zip(outputs, step.writes, strict=True):
        writer.deliver(x, names[value])
    parameters = {
        **{names[value]: "const float *restrict " for value in step.reads},
        **{names[value]: "float *restrict " for value in step.writes},
        "constants": "const host_constants *restrict ",
        "arena": "float *restrict ",
    }
    why = comment(explained(step.reasons))
    source = writer.body.function(f"step_{step.name}", parameters, "\n".join([*why, "static "]))
    return _Function(source, writer.body.code, writer.body.arena.size)


def _run(
    plan: Plan, names: Mapping[str, str], steps: Mapping[HostStep, _Function], writer: CWriter
) -> _Function:
    """Write ``host_run``. A step's own arena is one more buffer, which lives while it runs."""
    body, nets = writer.body, 0
    values = {n: View.new(names[n], shape, n in plan.inputs) for n, shape in plan.shapes.items()}
    body.homes |= {values[name].buffer: f"inputs[{n}]" for n, name in enumerate(plan.inputs)}
    for step in plan.steps:
        given, made = [values[n] for n in step.reads], [values[n] for n in step.writes]
        read, written = ([x.pointer for x in group] for group in (given, made))
        body.comment([step.name])
        if isinstance(step, NetStep):
            blobs = f"{array('const float *', read)}, {array('float *', written)}"
            call = f"if (forward(context, &host_nets[{nets}], {blobs}))"
            body.add([call, "    return HOST_NET_FAILED;"], [*given, *made])
            nets += 1
            continue
        own = View.new(f"arena_of_{step.name}", (steps[step].arena_size,))
        call = f"step_{step.name}({', '.join([*read, *written, 'constants', own.pointer])})"
        lines = [f"{call};"]
        if "HOST_BAD_INDEX" in steps[step].code:
            lines = [f"if ({call})", "    return HOST_BAD_INDEX;"]
        if step.done_by_chip:
            copy = f"    memcpy({written[0]}, {read[0]}, {made[0].buffer.size} * sizeof(float));"
            lines = ["if (HOST_CHIP_NORMALIZES)", copy, "else", f"    {call};"]
        body.add(lines, [*given, *made, own])
    for n, name in enumerate(plan.outputs):
        writer.deliver(values[name], f"outputs[{n}]")
    source = body.function("host_run", _RUN_PARAMETERS, "")
    return _Function(source, body.code, body.arena.size)


def _tables(plan: Plan, nets: Sequence[NetStep]) -> Iterator[str]:
    def table(declaration: str, rows: Sequence[str], zeros: str) -> str:
        lines = [f"    {row}," for row in rows or [zeros]]
        return "\n".join([f"{declaration}[] = {{", *lines, "};"])

    def blobs(declaration: str, named: Sequence[tuple[str, Shape]]) -> str:
        rows = [braced([string(n), math.prod(s), len(s), array("const int", s)]) for n, s in named]
        return table(declaration, rows, "{NULL, 0, 0, NULL}")

    yield blobs("const host_blob host_inputs", [(n, plan.shapes[n]) for n in plan.inputs])
    yield blobs("const host_blob host_outputs", [(n, plan.shapes[n]) for n in plan.outputs])
    rows: list[str] = []
    for net in nets:
        row: list[object] = [string(net.name)]
        for side, ports in ("inputs", net.inputs), ("outputs", net.outputs):
            name = f"{side}_of_net{len(rows)}"
            yield blobs(f"static const host_blob {name}", [(p.blob, p.shape) for p in ports])
            row += [len(ports), name]
        rows.append(braced(row))
    yield table("const host_net host_nets", rows, "{NULL, 0, NULL, 0, NULL}")
