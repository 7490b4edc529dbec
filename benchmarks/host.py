"""How fast the host's C and ``host.py`` decode YOLOv8n's outputs, beside PyTorch on one thread."""

from __future__ import annotations

import runpy
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

import pytorch_to_caffe as p2c
from pytorch_to_caffe.backend.host import host_files
from pytorch_to_caffe.ir.plan import Plan
from pytorch_to_caffe.verify.compiled_host import CompiledHost
from sweeps import zoo

from .measure import print_table

ROUNDS, PASSES = 9, 20


def cpu_seconds(work: Callable[[], Any]) -> float:
    start = time.process_time()
    for _ in range(PASSES):
        work()
    return time.process_time() - start


def own_decode(model: nn.Module, x: Tensor) -> Callable[[], Tensor]:
    """Give the model's own head, in which each branch of convolutions only recalls its result."""
    head, features = model.model[-1], []

    def recall(branch: nn.Module, _: Any, output: Tensor) -> None:
        branch.forward = lambda _: output

    hooks = [branch.register_forward_hook(recall) for branch in (*head.cv2, *head.cv3)]
    hooks.append(head.register_forward_pre_hook(lambda _, given: features.extend(given[0])))
    model(x)
    for hook in hooks:
        hook.remove()
    return lambda: head(list(features))[0]


@torch.no_grad()
def main() -> None:
    model, draw = zoo.yolo("yolov8n", 640)
    (x,) = draw(1)
    substitute = ["smooth_as_relus"]  # so that the chip leaves only the decode
    whole = p2c.deploy(model, x, target="dpu", substitute=substitute)._plan
    decode = whole.steps[-1]
    blobs = [3 * torch.randn(blob.shape) for blob in decode.graph.inputs]
    arrays, own = [blob.numpy() for blob in blobs], own_decode(model, x)
    alone = Plan(decode.reads, [decode], decode.writes, whole.shapes)
    with tempfile.TemporaryDirectory() as folder:
        for name, content in host_files(alone).items():
            Path(folder, name).write_bytes(content)
        compiled, run = CompiledHost(folder, ["-O2"]), runpy.run_path(f"{folder}/host.py")["run"]

        def in_c() -> float:
            outputs = compiled.run(None, *arrays, repeats=PASSES)
            for got, expected in zip(outputs, decode.graph.run(*blobs), strict=True):
                np.testing.assert_allclose(got, expected, rtol=1e-4, atol=1e-3)
            return compiled.seconds

        ways = {
            "the model's own head, in PyTorch": lambda: cpu_seconds(own),
            "the same graph, in PyTorch": lambda: cpu_seconds(lambda: decode.graph.run(*blobs)),
            "`host.c`, with `-O2`": in_c,
            "`host.py`": lambda: cpu_seconds(lambda: run(None, *arrays)),
        }
        rounds = [[measure() for measure in ways.values()] for _ in range(ROUNDS)]
    print_table(
        "YOLOv8n's decode at 640 x 640. CPU time, as the median of rounds that take turns.",
        ["Way", "Milliseconds", "Times the faster PyTorch"],
        (
            [
                way,
                f"{median(one[n] for one in rounds) / PASSES * 1000:.1f}",
                f"{median(one[n] / min(one[:2]) for one in rounds):.2f}",
            ]
            for n, way in enumerate(ways)
        ),
    )
