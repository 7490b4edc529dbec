"""Checks that a dpu folder's quantised files compute exactly what the simulation does.

python -m sweeps.xmodel 500 --runner libvart-cpu-runner.so --xnnc PYTHON_THAT_IMPORTS_XNNC
python -m sweeps.xmodel 3 --timm resnet18.a1_in1k --images CALIBRATION TEST --runner ...

The count is of random nets, or of test images for each trained model. The judges are:
  reader   the tests' own reader, on the .xmodel
  runner   AMD's cpu-runner, on the .xmodel. It needs the packages of ./run board.
  xnnc     the reader, on what the compiler's front end makes of the Caffe deploy files
"""

from __future__ import annotations

import argparse
import itertools
import logging
import subprocess
import sys
import tempfile
import uuid
import warnings
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

import pytorch_to_caffe as p2c
from benchmarks.int8 import classifier
from pytorch_to_caffe.data.loading import load_example, load_samples
from pytorch_to_caffe.quantize.rounded import RoundedNet
from pytorch_to_caffe.quantize.scheme import scheme_for
from tests.xmodel_reader import Xmodel, nets_of, run_net

from .programs import ChipProgram
from .vitis import start_front_end

Blobs = dict[str, np.ndarray]
Judge = Callable[[Path, dict[str, Any], Blobs], Blobs]
"""Computes one net of a folder, given its step in the manifest and its input blobs."""


def reader(folder: Path, step: dict[str, Any], blobs: Blobs) -> Blobs:
    return run_net(Xmodel(folder / step["xmodel"]).run, step, blobs)


def vart_runner(library: Path, scratch: Path) -> Judge:
    """Judge by a built runner of VART, in a process of its own, since it aborts on a fault."""
    program, source = scratch / "run_xmodel", Path(__file__).with_name("run_xmodel.cpp")
    libraries = ["-lvart-runner", "-lxir", "-lglog"]
    subprocess.run(["c++", "-std=c++17", source, "-o", program, *libraries], check=True)

    def judge(folder: Path, step: dict[str, Any], blobs: Blobs) -> Blobs:
        xmodel = Xmodel(path := folder.absolute() / step["xmodel"])

        def run(inputs: Blobs) -> Blobs:
            names = [*(xmodel.source(xmodel.inputs[n]).name for n in inputs), *xmodel.outputs]
            for number, x in enumerate(inputs.values()):
                x.astype("<f4").tofile(scratch / f"{number}.bin")
            subprocess.run([program, library.absolute(), path, *names], cwd=scratch, check=True)
            return {
                name: np.fromfile(scratch / f"{number}.bin", "<f4").reshape(op.shape)
                for number, (name, op) in enumerate(xmodel.outputs.items(), len(inputs))
            }

        return run_net(run, step, blobs)

    return judge


def front_end(python: str) -> Judge:
    """Judge by xnnc, which leaves ``deploy.xmodel`` beside the deploy files."""
    worker = start_front_end(python)

    def judge(folder: Path, step: dict[str, Any], blobs: Blobs) -> Blobs:
        paths = [folder / step[key] for key in ("deploy_prototxt", "deploy_caffemodel")]
        if not (made := paths[0].with_suffix(".xmodel")).exists():
            request = {"net": uuid.uuid4().hex, "files": list(map(str, paths)), "settings": {}}
            request |= {"variant": None, "wanted": [], "in_use": [], "cpu_seconds": 0}
            maps = {name: np.moveaxis(x[:1], 1, 3) for name, x in blobs.items()}
            if error := worker.ask(request, maps)[0].get("error"):
                raise RuntimeError(error)
        return run_net(Xmodel(made).run, step, blobs, "_fixed")

    return judge


def simulated(deployment: Any, inputs: Sequence[Tensor]) -> Iterator[tuple[str, Blobs, Blobs]]:
    """Give each net's stem, and its input and output blobs in the simulation."""
    if not (plan := deployment._plan).nets:
        return
    values = RoundedNet(plan, scheme_for(plan, deployment._target.int8())).values(*inputs)
    for net in plan.nets:
        sides = net.graph.inputs, net.graph.outputs
        fed, wanted = ({blob.name: values[blob].numpy() for blob in side} for side in sides)
        yield net.name, fed, wanted


def verdicts(
    deployment: p2c.Deployment, samples: Sequence[Sequence[Tensor]], judges: dict[str, Judge]
) -> Iterator[tuple[str, str, int]]:
    """For each judge and net on each sample: the judge, its complaint, and the number of values."""
    with tempfile.TemporaryDirectory() as name:
        deployment.save(folder := Path(name), simulation=False)
        steps = nets_of(folder)
        nets = (net for inputs in samples for net in simulated(deployment, inputs))
        for (stem, fed, wanted), (name, judge) in itertools.product(nets, judges.items()):
            try:
                got = judge(folder, steps[stem], fed)
                wrong = sum(int((got[blob] != x).sum()) for blob, x in wanted.items())
                complaint = f"{wrong} values of {stem} differ" if wrong else ""
            except Exception as error:
                complaint = f"{stem} fails with {error!r}"
            yield name, complaint, sum(x.size for x in wanted.values())


def random_case(seed: int, target: str = "dpu") -> tuple[Any, p2c.Deployment | None, list[Any]]:
    """Give a program, its deployment unless that is refused, and a sample that saturates."""
    program = ChipProgram(seed)
    calibration = [program.inputs() for _ in range(3)]
    try:
        deployment = p2c.deploy(program, calibration[0], target=target, calibration=calibration)
    except p2c.ExportError:
        return program, None, []
    return program, deployment, [[1.5 * x for x in program.inputs()]]


def trained_case(name: str, options: argparse.Namespace) -> tuple[str, p2c.Deployment, list[Any]]:
    model, preprocess = classifier(name)
    calibration, test = (p2c.Photographs(folder, preprocess) for folder in options.images)
    example = load_example(options.images[0], preprocess)
    settings = {"target": options.target, "calibration": calibration}
    settings["substitute"] = options.substitute
    images = itertools.islice(load_samples(test, [example]), options.count)
    return name, p2c.deploy(model, example, **settings), list(images)


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    add = parser.add_argument
    add("count", type=int)
    add("--first-seed", type=int, default=0)
    add("--target", default="dpu", help="--xnnc needs one of Vitis AI 2.0")
    add("--runner", type=Path, help="the cpu-runner of github.com/amd/vart, as a shared library")
    add("--xnnc", metavar="PYTHON", help="a Python that imports xnnc")
    add("--timm", nargs="+", default=[], help="trained classifiers, in place of random nets")
    add("--images", nargs=2, metavar=("CALIBRATION", "TEST"), help="two folders, for --timm")
    add("--substitute", nargs="+", default=[], help="for the trained models")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    torch.set_num_threads(1)
    torch.set_grad_enabled(False)
    seeds = itertools.count(options.first_seed)
    cases: Any = ((f"seed {seed}", *random_case(seed, options.target)) for seed in seeds)
    if options.timm:
        cases = (("model", *trained_case(name, options)) for name in options.timm)
    nets, wrong, values = Counter[str](), Counter[str](), Counter[str]()
    with tempfile.TemporaryDirectory() as scratch:
        judges = {"reader": reader}
        judges |= {"runner": vart_runner(options.runner, Path(scratch))} if options.runner else {}
        judges |= {"xnnc": front_end(options.xnnc)} if options.xnnc else {}
        for label, model, deployment, samples in cases:
            for name, complaint, count in verdicts(deployment, samples, judges) if samples else ():
                nets[name], values[name] = nets[name] + 1, values[name] + count
                if complaint:
                    wrong[name] += 1
                    print(f"{label}, {name}: {complaint}\n{model}\n", flush=True)
            if not options.timm and nets["reader"] >= options.count:
                break
    for name in judges:
        print(f"{name:8}{nets[name]} nets run, {values[name]:,} values, {wrong[name]} nets WRONG")
    return int(bool(wrong))


if __name__ == "__main__":
    sys.exit(main())
