"""The files that Xilinx's tools need beside a net."""

from __future__ import annotations

import json

from .target import Dpu


def arch_json(target: Dpu) -> str:
    """The file that tells the compiler which DPU to compile for."""
    return json.dumps({"target": f"DPUCZDX8G_ISA0_{target.arch}_MAX"}) + "\n"
