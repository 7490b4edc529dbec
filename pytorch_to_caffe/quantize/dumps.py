"""Compares a device's dumps with the simulation, to tell rounding from a fault."""

from __future__ import annotations

import math
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor

from caffe_proto import write_net

from .. import runtimes
from ..diagnostics import VerificationError
from ..diagnostics.wording import json_number
from ..ir import Blob, Graph, NetStep, Node
from ..runtimes.tooling import HasTooling
from .measures import Noise, decibels
from .rounded import Inputs, RoundedNet
from .text import columns, in_decibels
from .vendor import by_name

_MARGIN = 10  # in power: a device whose step is twice the simulation's is still within it


class DumpedBlob(NamedTuple):
    layer: str
    blob: str
    float_db: float
    """Its signal to noise against the float net. Rounding and faults both lower it."""
    simulation_db: float
    """The same against the simulation, which continues from the earlier dumps."""
    is_fault: bool
    """It is further from the simulation than another choice of steps could explain."""


@dataclass(frozen=True, repr=False)
class DumpComparison:
    blobs: list[DumpedBlob]
    caveat: str | None
    warnings: Sequence[str] = ()
    """What the reader of the dumps had to assume, and the files that it left out."""

    @property
    def faults(self) -> list[str]:
        """The layers whose dumps rounding does not explain."""
        return [row.layer for row in self.blobs if row.is_fault]

    @property
    def ok(self) -> bool:
        return not self.faults

    def to_dict(self) -> dict[str, Any]:
        blobs = [
            row._asdict()
            | {
                "float_db": json_number(row.float_db),
                "simulation_db": json_number(row.simulation_db),
            }
            for row in self.blobs
        ]
        verdict = {"ok": self.ok, "is_estimate": self.caveat is not None}
        return verdict | {"blobs": blobs, "warnings": list(self.warnings)}

    def __repr__(self) -> str:
        rows = [
            (
                row.layer,
                in_decibels(row.float_db),
                in_decibels(row.simulation_db),
                "FAULT" * row.is_fault,
            )
            for row in self.blobs
        ]
        verdict = f"Rounding explains all {len(rows)} dumps."
        if self.faults:
            verdict = f"Rounding does not explain {', '.join(self.faults)}."
        table = columns([("Layer", "Against float", "Against simulation", ""), *rows])
        return "\n".join(filter(None, [verdict, *table, self.caveat, *self.warnings]))


def read_dumps(
    folder: Path, step: NetStep, target: HasTooling, inputs: Inputs
) -> tuple[dict[Blob, Tensor], list[str]]:
    """Read the dumps of one net, in any format of the target's tools. Also give the warnings."""
    graph = step.graph
    final = {blob.name: blob for node in graph.nodes for blob in node.outputs}
    with tempfile.TemporaryDirectory() as scratch:
        paths = Path(scratch, "n.prototxt"), Path(scratch, "n.caffemodel")
        assert step.net
        write_net(step.net, *paths)
        reader = runtimes.load("builtin", runtimes.Files(*paths, target=target), folder)
        arrays = reader.run(by_name(graph, inputs), list(final))
        assert isinstance(reader, runtimes.Dumps)
        warnings = [*reader.notes, *reader.skipped()]
    found = {}
    for name, array in arrays.items():
        blob = final[name]
        arranged = reader.arranged(array, blob.shape)
        if arranged.size != math.prod(blob.shape):
            raise VerificationError(
                f"The dump of {name} has the shape {array.shape}, and the blob {blob.shape}."
            )
        found[blob] = torch.tensor(arranged).float().reshape(blob.shape)
    return found, warnings


def compare(
    net: RoundedNet, graph: Graph, inputs: Inputs, dumped: dict[Blob, Tensor]
) -> DumpComparison:
    """Simulate each dumped blob from the dumps before it, so that a fault shows at its layer."""
    exact: dict[Blob, Tensor] = {}  # in float throughout
    local: dict[Blob, Tensor] = {}  # in float since the dumps before it

    def keep(node: Node, given: list[Tensor]) -> list[Tensor]:
        results = node.op.outputs(*given)
        exact.update((b, x) for b, x in zip(node.outputs, results, strict=True) if b in dumped)
        return results

    def follow(node: Node, given: list[Tensor]) -> list[Tensor]:
        unrounded = node.op.outputs(*[local[blob] for blob in node.inputs])
        local.update(zip(node.outputs, unrounded, strict=True))
        results = net.compute(node, given, net.grids)
        for position, blob in enumerate(node.outputs):
            if blob in dumped:
                rows.append(
                    _judged(node, blob, dumped[blob], results[position], local[blob], exact[blob])
                )
                results[position] = local[blob] = dumped[blob]
        return results

    rows: list[DumpedBlob] = []
    graph.run(*inputs, hook=keep)
    local.update(zip(graph.inputs, inputs, strict=True))
    entering = zip(graph.inputs, inputs, strict=True)
    graph.run(*(net.grids[b].round(x) if b in net.grids else x for b, x in entering), hook=follow)
    return DumpComparison(rows, net.scheme.caveat)


def _judged(
    node: Node, blob: Blob, got: Tensor, simulated: Tensor, unrounded: Tensor, exact: Tensor
) -> DumpedBlob:
    off = Noise().add(got, simulated)
    one_rounding = got.numel() * (float(unrounded.abs().max()) / 127) ** 2 / 12
    explained = _MARGIN * max(Noise().add(simulated, unrounded).error, one_rounding)
    against_float = decibels(Noise().add(got, exact).relative)
    return DumpedBlob(
        node.name, blob.name, against_float, decibels(off.relative), not off.error <= explained
    )
