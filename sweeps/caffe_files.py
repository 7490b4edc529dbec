"""Checks ``load_caffe`` on files that others wrote.

python -m sweeps.caffe_files NET.prototxt... NET.prototxt=NET.caffemodel...

A prototxt alone gets random weights from real Caffe, which judges. With a caffemodel, OpenCV does.
"""

from __future__ import annotations

import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.utils._pytree import tree_leaves

import pytorch_to_caffe as p2c
from pytorch_to_caffe.runtimes.real_caffe import CAFFE
from pytorch_to_caffe.verify import relative_error

TOLERANCE = 1e-4


def error_of(got: Any, wanted: Any) -> float:
    """Compare in any shape. Zeros or NaNs would prove nothing, so they never match."""
    is_telling = wanted.any() and np.isfinite(wanted).all()
    return relative_error(np.reshape(got, wanted.shape), wanted) if is_telling else np.inf


def in_real_caffe(prototxt: Path, folder: Path) -> dict[str, np.ndarray]:
    """Write ``net.caffemodel`` into the folder, and give the net's inputs and outputs."""
    worker = Path(__file__).with_name("caffe_files_worker.py")
    command = [CAFFE.python, "-I", worker, prototxt, folder]
    subprocess.run(command, check=True, env=os.environ | {"GLOG_minloglevel": "2"})
    return dict(np.load(folder / "blobs.npz"))


@torch.no_grad()
def against_caffe(prototxt: Path, folder: Path) -> float:
    blobs = in_real_caffe(prototxt, folder)
    model = p2c.load_caffe(prototxt, folder / "net.caffemodel")
    assert blobs.keys() == {*model.input_shapes, *model.output_names}
    outputs = tree_leaves(model(*(torch.from_numpy(blobs[name]) for name in model.input_shapes)))
    pairs = zip(outputs, model.output_names, strict=True)
    return max(error_of(x.numpy(), blobs[name]) for x, name in pairs)


@torch.no_grad()
def against_opencv(prototxt: Path, caffemodel: Path, x: torch.Tensor | None = None) -> float:
    """For SSD, compare the detections after NMS."""
    import cv2

    model, net = (
        p2c.load_caffe(prototxt, caffemodel),
        cv2.dnn.readNetFromCaffe(prototxt, caffemodel),
    )
    x = torch.randn(*model.input_shapes.values()) if x is None else x
    outputs = [y.numpy() for y in tree_leaves(model(x))]
    net.setInput(x.numpy())
    if not model.task:
        return max(map(error_of, outputs, net.forward(model.output_names)))
    wanted = net.forward()[0, 0, :, 1:]
    wanted = wanted[np.argsort(-wanted[:, 1], kind="stable")][: (wanted[:, 1] > 0).sum()]
    got = [[one["class"], one["score"], *one["box"]] for one in model.task.results(outputs)]
    return float(np.abs(got - wanted).max()) if len(got) == len(wanted) > 0 else np.inf


@torch.no_grad()
def loaded_back(result: p2c.Export, inputs: tuple[torch.Tensor, ...]) -> list[torch.Tensor]:
    """Save an export, load it again, and give that module's outputs."""
    with tempfile.TemporaryDirectory() as folder:
        result.save(*(paths := [Path(folder, f"net.{end}") for end in ("prototxt", "caffemodel")]))
        model = p2c.load_caffe(*paths, opencv=result.target == "opencv")
    fed = zip(result.inputs.items(), inputs, strict=True)
    blobs = {name: x.float().reshape(shape) for (name, shape), x in fed}
    for step in model.steps:
        model.run_step(step, blobs)
    return [blobs[name] for name in result.output_names]


def main() -> int:
    errors = []
    for argument in sys.argv[1:] or sys.exit(__doc__):
        prototxt, _, caffemodel = argument.partition("=")
        with tempfile.TemporaryDirectory() as folder:
            judge = against_opencv if caffemodel else against_caffe
            errors.append(judge(Path(prototxt), Path(caffemodel or folder)))
        print(f"{errors[-1]:.0e}  {prototxt}", flush=True)
    return int(not all(error < TOLERANCE for error in errors))


if __name__ == "__main__":
    sys.exit(main())
