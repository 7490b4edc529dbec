"""Passes random programs that target dpu accepts through Xilinx's own quantizer and front end.

python -m sweeps.vitis 500 --python PYTHON_THAT_IMPORTS_XNNC

The figures in docs/targets/dpu-tools.md are for --first-seed 10000.

vai_q_caffe must be on PATH. A program is right if, with and without optimize,
1. the quantizer takes it, and its folded net computes the model in float,
2. the front end takes the deploy files, and its graph computes the quantizer's INT8 outputs, in
   the shapes and the order that a user of the board expects, and
3. simulate_int8 gives those outputs too.
"""

from __future__ import annotations

import argparse
import contextlib
import logging
import sys
import tempfile
import uuid
import warnings
from collections import Counter
from pathlib import Path

import numpy as np
import torch

import pytorch_to_caffe as p2c
from pytorch_to_caffe.runtimes import Files
from pytorch_to_caffe.runtimes.process import WorkerProcess
from pytorch_to_caffe.targets.dpu.dumps import in_caffes_order
from pytorch_to_caffe.targets.dpu.programs import QUANTIZER, ProgramFailed
from pytorch_to_caffe.targets.dpu.quantizer import Quantized, quantize
from pytorch_to_caffe.targets.dpu.runtime import float_net
from pytorch_to_caffe.verify import relative_error

from .fuzz import is_stable
from .programs import Program

FLOAT_TOLERANCE = 1e-4
# A tie in a mean or a leaky ReLU may round the other way, and later layers spread that one step.
INT8_TOLERANCE = 0.04


class Wrong(Exception):
    """What the tools made of a program is not what the program computes."""


class AcceptedProgram(Program):
    """Keeps only the steps that the target accepts, so that long programs are drawn too."""

    def _grow(self) -> None:
        if not self.steps:
            self._try_export()  # the inputs alone may be refused, and then no step would do
        count = len(self.steps)
        super()._grow()
        if len(self.steps) > count:
            try:
                self._try_export()
            except p2c.ExportError:
                self.steps.pop()

    def _try_export(self) -> None:
        self.returned = [len(self.shapes) + len(self.steps) - 1]
        p2c.export(self, self.inputs(), target="dpu", optimize=False)


def check(result: p2c.Export, model, inputs, front_end: WorkerProcess) -> None:
    """Raises ``Wrong`` unless both tools keep the values that the model has for these inputs."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        files = Files(folder / "net.prototxt", folder / "net.caffemodel")
        result.save(files.prototxt, files.caffemodel)
        arrays = {name: x.numpy() for name, x in zip(result.input_names, inputs, strict=True)}
        fed = {name: x.reshape(files.structure.inputs[name]) for name, x in arrays.items()}
        message = files.structure.message
        try:
            rounded = quantize(message, files.caffemodel, fed, folder / "int8")
            unrounded = float_net(message, rounded), files.caffemodel, fed, folder / "float"
            exact = quantize(*unrounded, rounded=False)
        except ProgramFailed as failure:
            raise Wrong(str(failure)) from None
        with torch.no_grad():
            outputs = torch.utils._pytree.tree_leaves(model(*inputs))
        for blob, output in zip(result.output_names, outputs, strict=True):
            if blob not in exact.writers:
                raise Wrong(f"the quantizer removes the output {blob!r}")
            _compare("in float", blob, exact.blob(blob), output.float().numpy(), FLOAT_TOLERANCE)
        _check_front_end(result, files, rounded, front_end)
        simulated = result.simulate_int8([inputs], samples=[inputs]).run(*inputs)
        for blob, output in zip(result.output_names, simulated, strict=True):
            _compare("in the simulation", blob, output.numpy(), rounded.blob(blob), INT8_TOLERANCE)


def _check_front_end(
    result: p2c.Export, files: Files, rounded: Quantized, front_end: WorkerProcess
) -> None:
    paths = list(map(str, rounded.deploy_files))
    request = {"net": uuid.uuid4().hex, "variant": None, "files": paths, "settings": {}}
    # The deploy files always have a batch of one.
    inputs = {name: np.moveaxis(rounded.blob(name)[:1], 1, -1) for name in result.input_names}
    reply, tensors = front_end.ask(
        {**request, "wanted": [], "in_use": [], "cpu_seconds": 0}, inputs
    )
    if "error" in reply:
        raise Wrong(f"the front end stops with {reply['error']}")
    laid_out = in_caffes_order(files)
    for blob in result.output_names:
        if (name := rounded.writers[blob]) not in tensors:
            raise Wrong(f"the front end has no output {blob!r}, only {list(tensors)}")
        expected = rounded.blob(blob)[:1]
        if expected.ndim == 4 and blob not in laid_out:
            expected = np.moveaxis(expected, 1, -1)
        _compare("after the front end", blob, tensors[name], expected, INT8_TOLERANCE)


def _compare(stage: str, blob: str, got, expected, tolerance: float) -> None:
    if got.squeeze().shape != expected.squeeze().shape:
        raise Wrong(f"{stage}, {blob!r} has the shape {got.shape}, not {expected.shape}")
    if (error := relative_error(got.squeeze(), expected.squeeze())) > tolerance:
        raise Wrong(f"{stage}, {blob!r} has an error of {error:.2g}")


def trial(seed: int, front_end: WorkerProcess) -> tuple[str, str]:
    """The outcome for this seed's program, and its details."""
    try:
        program = AcceptedProgram(seed)
        example, other = program.inputs(), program.inputs()
        results = [p2c.export(program, example, target="dpu", optimize=o) for o in (False, True)]
    except p2c.ExportError:
        return "refused", ""
    if not is_stable(program, other):
        return "ill-conditioned", ""
    for optimize, result in enumerate(results):
        try:
            check(result, program, other, front_end)
        except Wrong as wrong:
            layers = " ".join(layer.type for layer in result.net.layer)
            return "WRONG", f"seed {seed}, optimize={bool(optimize)}: {wrong}\n{program}\n{layers}"
    return "right", ""


def start_front_end(python: str) -> WorkerProcess:
    return WorkerProcess(python, Path(__file__).with_name("xmodel_worker.py"))


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("count", type=int, help="how many accepted programs to run")
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--python", default=sys.executable, help="a Python that imports xnnc")
    options = parser.parse_args()
    if not QUANTIZER.path:
        parser.error(QUANTIZER.absence)
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    torch.set_num_threads(1)
    front_end = start_front_end(options.python)
    counts: Counter[str] = Counter()
    with contextlib.suppress(KeyboardInterrupt):  # the counts so far are still worth having
        while counts["right"] + counts["WRONG"] < options.count:
            outcome, details = trial(options.first_seed + counts.total(), front_end)
            counts[outcome] += 1
            if details:
                print(details, end="\n\n", flush=True)
    for outcome, count in sorted(counts.items()):
        print(f"{outcome:16}{count}")
    return int(counts["WRONG"] > 0)


if __name__ == "__main__":
    raise SystemExit(main())
