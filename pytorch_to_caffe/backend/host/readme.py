"""What a deployment's README says about the host's files."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from ...ir.plan import HostStep, Plan
from ..buffers import BufferFormat
from .text import input_lines


def host_readme(plan: Plan, formats: Sequence[BufferFormat]) -> Iterator[str]:
    """Give lines of Markdown."""
    yield "`host.py` and `host.c` each run the whole model. You give a `forward` that runs one net."
    yield "If there is a `host.bin`, it holds their large constants: copy it to the board too."
    yield from ["", "```python", "import host  # needs only NumPy", ""]
    yield "# forward(stem, {blob: array}) gives {blob: array}"
    yield from ["outputs = host.run(forward, *inputs)", "```", ""]
    yield from ["Both take these inputs, as floats:", "", *input_lines(plan), ""]
    yield "For C, `host.h` explains `host_run`. Build with `cc -std=c99 -O2 host.c main.c -lm`."
    if formats:
        yield from ["", "Inside `forward`, these convert the chip's own buffers."]
        yield from ["In C their names start with `host_`.", ""]
        yield from (f"- `read_{f.name}` and `write_{f.name}`: {f.description}" for f in formats)
    if any(isinstance(step, HostStep) and step.done_by_chip for step in plan.steps):
        yield ""
        yield "The chip normalises the image itself. So on the board, call `host.run` with"
        yield "`chip_normalizes=True`, or compile with `-DHOST_CHIP_NORMALIZES=1`."
        yield "The inputs stay the same, and `forward` gets pixels in the chip's colour order."
