"""Writes the host's share of a deployment as source code."""

from __future__ import annotations

from ..partition import HostStep, Plan
from .constants import Constants
from .kinds import check_kinds
from .python import python_module

__all__ = ["host_files"]


def host_files(plan: Plan) -> dict[str, bytes]:
    """Give the contents of each file by its name."""
    check_kinds([step.graph for step in plan.steps if isinstance(step, HostStep)])
    constants = Constants()
    files = {"host.py": python_module(plan, constants).encode()}
    return files | ({"host.bin": constants.file()} if constants.file_size else {})
