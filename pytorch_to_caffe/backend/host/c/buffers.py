"""Writes the C functions that convert a chip's own buffers."""

from __future__ import annotations

import textwrap
from collections.abc import Sequence
from typing import NamedTuple

from ...buffers import BufferFormat, GivenStep, Layout
from .syntax import comment

_CHANNELS_LAST = """\
    const size_t batch = blob->rank == 4 ? (size_t)blob->shape[0] : 1;
    const size_t channels = blob->rank == 4 ? (size_t)blob->shape[1] : 1;
    const size_t area = blob->count / (batch * channels);
    for (size_t n = 0; n < batch; n++)
        for (size_t c = 0; c < channels; c++)
            for (size_t i = 0; i < area; i++)
                """
_PADDED_ROWS = """\
    const size_t pitch = stride / sizeof *numbers;
    for (size_t row = 0; row < blob->count / width; row++)
        for (size_t i = 0; i < width; i++)
            """
_PADDED_CHANNELS_LAST = """\
    const size_t channels = blob->rank == 4 ? (size_t)blob->shape[1] : 1;
    const size_t height = blob->rank == 4 ? (size_t)blob->shape[2] : 1;
    const size_t width = blob->rank == 4 ? (size_t)blob->shape[3] : blob->count;
    const size_t pitch = stride ? stride : width;
    for (size_t n = 0; n < blob->count / (channels * height * width); n++)
        for (size_t c = 0; c < channels; c++)
            for (size_t row = n * height; row < (n + 1) * height; row++)
                for (size_t i = 0; i < width; i++)
                    """
_LAYOUTS = {
    Layout.CHANNELS_LAST: ("", _CHANNELS_LAST, "numbers[(n * area + i) * channels + c]"),
    Layout.PADDED_ROWS: (", size_t width, size_t stride", _PADDED_ROWS, "numbers[row * pitch + i]"),
    Layout.PADDED_CHANNELS_LAST: (
        ", size_t stride",
        _PADDED_CHANNELS_LAST,
        "numbers[(row * pitch + i) * channels + c]",
    ),
}
"""For each: its parameters, loops that visit the values in order, and the current number."""


class Converters(NamedTuple):
    names: list[str]
    declarations: list[str]
    definitions: list[str]


def converters(formats: Sequence[BufferFormat]) -> Converters:
    result = Converters([], [], [])
    for one in formats:
        parameters, loops, number = _LAYOUTS[one.layout]
        c_type = "float" if one.dtype == "float32" else f"{one.dtype}_t"
        more, step = _step(one.position)
        parameters += more
        steps, value = number, "*values++ / step"
        if one.rounds_half_up:
            value = f"floor({value} + 0.5)"
        if one.position is GivenStep.SCALE:
            steps, value = f"({number} - zero_point)", f"round({value}) + zero_point"
        read = f"*values++ = (float)({steps} * step);"
        write = f"{number} = ({c_type}){_in_range(value, one.dtype)};"
        declaration = comment(textwrap.wrap(f"{one.description} {one.layout.value}", 94))
        for verb, arrays, pointer, statement in [
            ("read", "float *values, const void *buffer", f"const {c_type} *numbers", read),
            ("write", "void *buffer, const float *values", f"{c_type} *numbers", write),
        ]:
            result.names.append(name := f"host_{verb}_{one.name}")
            head = f"void {name}(\n    {arrays}, const host_blob *blob{parameters})"
            start = f"    {pointer} = buffer;\n    const double step = {step};"
            declaration.append(f"{head};")
            result.definitions.append(f"{head}\n{{\n{start}\n{loops}{statement}\n}}")
        result.declarations.append("\n".join(declaration))
    return result


def _step(position: int | GivenStep) -> tuple[str, str]:
    """Give the parameters that tell the step, and its expression."""
    if position is GivenStep.SCALE:
        return ", float scale, int zero_point", "scale"
    if position is GivenStep.POSITION:
        return ", int position", "ldexp(1.0, -position)"
    return "", f"ldexp(1.0, {-position})"


def _in_range(value: str, dtype: str) -> str:
    if dtype == "float32":
        return f"({value})"
    low = "0" if dtype.startswith("u") else f"{dtype.upper()}_MIN"
    return f"saturated({value}, {low}, {dtype.upper()}_MAX)"
