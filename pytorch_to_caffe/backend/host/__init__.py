"""Writes the host's share of a deployment as source code: in Python, and in C.

``ops`` writes each op type once, in the few operations of a ``Writer``. ``python`` and ``c``
each implement those, and put the files together.
"""

from __future__ import annotations

from collections.abc import Sequence

from ...ir.plan import HostStep, Plan
from ..buffers import BufferFormat
from .c import c_files
from .constants import Constants
from .ops import check_op_types
from .python import python_module
from .readme import host_readme


def host_files(plan: Plan, formats: Sequence[BufferFormat] = ()) -> dict[str, bytes]:
    """Give the contents of each file by its name. ``formats`` are the chip's own buffers."""
    check_op_types([step.graph for step in plan.steps if isinstance(step, HostStep)])
    constants = Constants()
    texts = {"host.py": python_module(plan, constants, formats)}
    texts["host.h"], texts["host.c"] = c_files(plan, constants, formats)
    files = {name: text.encode() for name, text in texts.items()}
    return files | ({"host.bin": constants.file()} if constants.file_size else {})
