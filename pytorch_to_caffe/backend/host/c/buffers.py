"""Writes the C functions that convert a chip's own buffers."""

from __future__ import annotations

import textwrap
from collections.abc import Sequence
from typing import NamedTuple

from ...buffers import BufferFormat, Layout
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
_LAYOUTS = {
    Layout.CHANNELS_LAST: ("", _CHANNELS_LAST, "numbers[(n * area + i) * channels + c]"),
    Layout.PADDED_ROWS: (", size_t width, size_t stride", _PADDED_ROWS, "numbers[row * pitch + i]"),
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
        parameters += ", int position" * (one.position is None)
        exponent = "-position" if one.position is None else -one.position
        c_type, limit = f"{one.dtype}_t", one.dtype.upper()
        low = "0" if one.dtype.startswith("u") else f"{limit}_MIN"
        read = f"*values++ = (float)({number} * step);"
        write = f"{number} = ({c_type})saturated(*values++ / step, {low}, {limit}_MAX);"
        declaration = comment(textwrap.wrap(f"{one.description} {one.layout.value}", 94))
        for verb, arrays, pointer, statement in [
            ("read", "float *values, const void *buffer", f"const {c_type} *numbers", read),
            ("write", "void *buffer, const float *values", f"{c_type} *numbers", write),
        ]:
            result.names.append(name := f"host_{verb}_{one.name}")
            head = f"void {name}(\n    {arrays}, const host_blob *blob{parameters})"
            start = f"    {pointer} = buffer;\n    const double step = ldexp(1.0, {exponent});"
            declaration.append(f"{head};")
            result.definitions.append(f"{head}\n{{\n{start}\n{loops}{statement}\n}}")
        result.declarations.append("\n".join(declaration))
    return result
