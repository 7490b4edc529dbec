"""Puts ``host.py`` together: ``run``, the steps, and the kernels and constants that they need."""

from __future__ import annotations

import re
import textwrap
from collections.abc import Iterable, Iterator, Sequence

from .... import tasks
from ....ir.plan import HostStep, NetStep, Plan
from ...buffers import BufferFormat, GivenStep, Layout
from ..constants import Constants
from ..formulas import FUNCTIONS
from ..library import called_in, needed, read_source
from ..ops import write_graph
from ..text import Identifiers, explained, indented, input_lines, one_line
from .endings import endings
from .writer import Expression, NumPyWriter, Statements, in_numpy, literal

_HEAD = '''\
"""The host's share of a deployment, written by pytorch_to_caffe. It needs only NumPy."""

import numpy as np'''

_RUN = '''\
def run(forward, *inputs, chip_normalizes=False):
    """Compute the model's outputs, as a list of float32 arrays in the model's order.

    forward(stem, {blob: array}) runs one net by any means, and gives {blob: array}.
    With chip_normalizes, the mean and scale that the chip applies are left out, so a net is fed
    pixels. The inputs are the same either way:
'''


def python_module(plan: Plan, constants: Constants, formats: Sequence[BufferFormat]) -> str:
    identifiers, called = Identifiers(), {"take_inputs", "copied", "run_net"}
    values = {name: Expression(identifiers.new(name), shape) for name, shape in plan.shapes.items()}
    steps = [
        _step(step, values, NumPyWriter(constants, called), identifiers)
        for step in plan.steps
        if isinstance(step, HostStep)
    ]
    if constants.file_size:
        called.add("read_constants")
    converters = [function for one in formats for function in _converters(one)]
    around = list(endings(plan))
    called |= called_in("".join(converters))
    called |= called_in(re.sub(r"alphabet=.*", "", "".join(around)))  # that is the user's text
    definitions = "\n".join(_constants(constants))
    parts = [
        _HEAD,
        _run(plan, values),
        *around,
        *steps,
        *converters,
        *needed(_library(), called),
        definitions,
    ]
    return "\n\n\n".join(filter(None, parts)) + "\n"


def _listed(items: Iterable[object]) -> str:
    return f"[{', '.join(map(str, items))}]"


def _run(plan: Plan, values: dict[str, Expression]) -> str:
    body, inputs = Statements(), [values[name] for name in plan.inputs]
    body.add(f"{_listed(inputs)} = take_inputs(inputs, {[x.shape for x in inputs]})")
    for step in plan.steps:
        given, made = [values[n] for n in step.reads], [values[n] for n in step.writes]
        if isinstance(step, NetStep):
            body.add(f"{_listed(made)} = {_net_call(step, given)}", made)
            for port, x in zip(step.outputs, made, strict=True):
                if port.shape != x.shape:
                    body.add(f"{x} = {x}.reshape({x.shape})")
        else:
            skip = f"{_listed(given)} if chip_normalizes else " * step.done_by_chip
            body.add(f"{_listed(made)} = {skip}step_{step.name}({_listed(given)[1:-1]})", made)
    outputs = _listed(f"copied({values[name]})" for name in plan.outputs)
    return "\n".join([_RUN, *indented([*input_lines(plan), '"""', *body.returning(outputs)])])


def _net_call(step: NetStep, given: list[Expression]) -> str:
    fed = ", ".join(
        f"{port.blob!r}: {x}" + f".reshape({port.shape})" * (port.shape != x.shape)
        for port, x in zip(step.inputs, given, strict=True)
    )
    wanted = [(port.blob, port.shape) for port in step.outputs]
    return f"run_net(\n        forward, {step.name!r}, {{{fed}}},\n        {wanted},\n    )"


def _step(
    step: HostStep, values: dict[str, Expression], writer: NumPyWriter, identifiers: Identifiers
) -> str:
    inputs = [values[name] for name in step.reads]
    outputs = write_graph(writer, step.graph, inputs, identifiers)
    lines = [
        *(f"# {one_line(line)}" for line in explained(step.reasons)),
        f"def step_{step.name}({_listed(inputs)[1:-1]}):",
        '    with np.errstate(all="ignore"):',
    ]
    body = writer.body.returning(_listed(outputs))
    return "\n".join(lines + indented(indented(body if body[0] else body[1:])))


_STRIDES = {Layout.PADDED_ROWS: ", width, stride", Layout.PADDED_CHANNELS_LAST: ", stride"}


def _converters(one: BufferFormat) -> Iterator[str]:
    if one.position is GivenStep.SCALE:
        parameters, step = ", scale, zero_point", "np.float32(scale), zero_point"
    elif one.position is GivenStep.POSITION:
        parameters, step = ", position", "2.0**-position, 0"
    else:
        parameters, step = "", f"{2.0**-one.position}, 0"
    strides, layout = _STRIDES.get(one.layout, ""), one.layout.name.lower()
    about = "\n    ".join(textwrap.wrap(f"{one.description} {one.layout.value}", 90))
    read = f"from_steps(read_{layout}(buffer, shape, np.{one.dtype}{strides}), {step})"
    rounding = ", half_up=True" if one.rounds_half_up else ""
    write = f"write_{layout}(to_steps(values, np.{one.dtype}, {step}{rounding}){strides})"
    for verb, given, result in ("read", "buffer, shape", read), ("write", "values", write):
        head = f'def {verb}_{one.name}({given}{strides}{parameters}):\n    """{about}"""'
        yield f"{head}\n    return {result}"


def _library() -> list[str]:
    """List every function. The formulas take the place of the kernels' own ``sigmoid``."""
    kernels = read_source(__package__, "kernels.py").split("\n\n\n")
    formulas = [f"def {head}:\n    return {in_numpy(body)}" for head, body in FUNCTIONS.items()]
    first = next(n for n, kernel in enumerate(kernels) if kernel.startswith("def sigmoid("))
    last_steps = read_source(tasks.__name__, "kernels.py").split("\n\n\n")
    return [*kernels[:first], *formulas, *kernels[first + 1 :], *last_steps]


def _constants(constants: Constants) -> Iterator[str]:
    if constants.file_size:
        yield f"CONSTANTS = read_constants({constants.file_size})"
    for one in constants.in_file:
        stored = f'{one.array.shape}, "{one.array.dtype.str}", CONSTANTS, {one.offset}'
        yield f"{one.name} = np.ndarray({stored})"
    for one in constants.in_source:
        numbers = _listed(map(literal if one.is_float else str, one.array.flat))
        code = f"{one.name} = np.array({numbers}, np.{one.array.dtype.name})"
        code += f".reshape({one.array.shape})" * (one.array.ndim != 1)
        yield textwrap.fill(code, 100, subsequent_indent="    ", break_on_hyphens=False)
