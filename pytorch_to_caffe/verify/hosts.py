"""The three ways to run a deployment's steps: its ``host.py``, its C, or the Plan's own graphs."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Literal

import numpy as np
import torch

from caffe_proto import Array

from ..backend.files import HOST
from ..diagnostics import ExportError, Message, Setting, VerificationError
from ..ir import NetStep, Plan, ops
from ..runtimes import Blobs
from .compiled_host import CompiledHost

Forward = Callable[[str, Blobs], Blobs]
"""What ``host.run`` takes: it runs the net of this stem on these blobs."""
Host = Callable[[Forward, Sequence[Array]], list[Array]]
"""Runs all steps on these inputs, and the nets by this ``forward``."""
HostCode = Literal["python", "c", "plan"]
"""``python`` and ``c`` execute the folder's code. ``plan`` executes none."""


class UntrustedError(VerificationError):
    """The work needs a folder's own code, and the user has not said to trust that."""

    def __init__(self, reason: str) -> None:
        way_out = ". If you trust the folder as you would trust a script, set "
        super().__init__(Message(reason, way_out, Setting("trust", True), "."))


def host_of(code: HostCode, plan: Plan, folder: Path) -> Host:
    if code == "c":
        compiled = CompiledHost(folder)
        return lambda forward, inputs: compiled.run(forward, *inputs)
    return host_file(folder / HOST) if code == "python" else _in_pytorch(plan, folder)


def host_file(path: Path) -> Host:
    """Give ``run`` of a saved ``host.py``, which leaves nothing behind in its folder."""

    def host(forward: Forward, inputs: Sequence[Array]) -> list[Array]:
        try:
            names = {"__name__": "host", "__file__": str(path)}
            exec(compile(path.read_bytes(), path, "exec"), names)
            return list(names["run"](forward, *inputs))  # type: ignore[operator]
        except ExportError:
            raise
        except Exception as error:  # the file may have been edited in any way
            raise VerificationError(f"{path} failed: {type(error).__name__}: {error}") from error

    return host


def _in_pytorch(plan: Plan, folder: Path) -> Host:
    def host(forward: Forward, inputs: Sequence[Array]) -> list[Array]:
        given, wanted = [np.shape(x) for x in inputs], [plan.shapes[name] for name in plan.inputs]
        if given != wanted:
            raise VerificationError(f"The inputs have the shapes {given}, and not {wanted}.")
        values = {
            name: np.asarray(x, np.float32) for name, x in zip(plan.inputs, inputs, strict=True)
        }
        for step in plan.steps:
            if isinstance(step, NetStep):
                fed = {port.blob: values[port.value].reshape(port.shape) for port in step.inputs}
                got = forward(step.name, fed)
                results = [got[port.blob] for port in step.outputs]
            elif any(isinstance(node.op, ops.Opaque) for node in step.graph.nodes):
                raise UntrustedError(f"{folder} holds the host's steps only as code, in {HOST}")
            else:
                tensors = step.graph.run(*(torch.tensor(values[name]) for name in step.reads))
                results = [x.numpy() for x in tensors]
            for name, x in zip(step.writes, results, strict=True):
                values[name] = x.reshape(plan.shapes[name])
        return [values[name] for name in plan.outputs]

    return host
