"""How fast the exported nets run in stock Caffe, and which operators the time goes to."""

from __future__ import annotations

import os
import subprocess
import tempfile
from collections import Counter
from collections.abc import Callable
from pathlib import Path

import torch
from torch import nn

import pytorch_to_caffe as p2c
from pytorch_to_caffe import runtimes
from pytorch_to_caffe.runtimes.real_caffe import CAFFE
from sweeps import zoo

from .measure import cost_of, in_fresh_process, memory_mib, print_table

NETS: dict[str, Callable[[], zoo.Built]] = {
    **zoo.named(zoo.torchvision_model, "vit_b_16", "resnet50", "mobilenet_v3_large", "swin_t"),
    "yolov8n": lambda: zoo.yolo("yolov8n", 640),
    "ViT-B's GELU alone": lambda: (nn.GELU(), zoo.images(197, 3072)),
    "ViT-B's layer norm alone": lambda: zoo.made_responsive(
        nn.LayerNorm(768), zoo.images(197, 768)
    ),
}
ROUNDS, PASSES = 4, 4


def in_pytorch(model: nn.Module, x: torch.Tensor) -> float:
    with torch.no_grad():
        return min(cost_of(lambda: model(x)).seconds for _ in range(PASSES))


def in_caffe(files: runtimes.Files, x: torch.Tensor) -> float:
    runtime = runtimes.Caffe(files)
    seconds = []
    for _ in range(PASSES):
        runtime.run({"data": x.numpy()}, files.structure.outputs)
        seconds.append(runtime.seconds)
    return min(seconds)


def saved(result: p2c.Export, stem: Path) -> runtimes.Files:
    files = runtimes.Files(stem.with_suffix(".prototxt"), stem.with_suffix(".caffemodel"))
    result.save(files.prototxt, files.caffemodel)
    return files


def profile(result: p2c.Export, files: runtimes.Files) -> str:
    command = ["time", "-model", files.prototxt, "-phase", "TEST", "-iterations", "3"]
    log = files.prototxt.with_suffix(".log")
    with log.open("w") as file:
        subprocess.run([CAFFE.home / "bin" / "caffe", *command], stderr=file, check=True)
    times: Counter[str] = Counter()
    for row in result.report(timings=log).layers:
        times[row.origin.operator.strip("_")] += row.time_ms or 0
    shares = ((operator, time / times.total()) for operator, time in times.most_common(4))
    return ", ".join(f"{operator} {share:.0%}" for operator, share in shares if share > 0.01)


def measure(name: str) -> list[str]:
    model, draw = NETS[name]()
    (x,) = draw(1)
    with tempfile.TemporaryDirectory() as folder:
        result = p2c.export(model, x)
        files = saved(result, Path(folder, "optimized"))
        plain_files = saved(p2c.export(model, x, optimize=False), Path(folder, "plain"))
        in_caffe(files, x)
        workers = Path(f"/proc/self/task/{os.getpid()}/children").read_text().split()
        peak = max(memory_mib("VmHWM", worker) for worker in workers)
        # In turns, so that a busy moment hits all three alike.
        turns = [
            (in_pytorch(model, x), in_caffe(files, x), in_caffe(plain_files, x))
            for _ in range(ROUNDS)
        ]
        shares = profile(result, files)
    pytorch, optimized, plain = map(min, zip(*turns, strict=True))
    times = [f"{seconds * 1000:.1f}" for seconds in (pytorch, optimized)]
    ratios = [f"{optimized / pytorch:.2f}", f"{optimized / plain:.2f}"]
    return [name, *times, *ratios, f"{peak:.0f}", shares]


def main() -> None:
    header = ["Model", "PyTorch ms", "Caffe ms", "Times PyTorch", "Times `optimize=False`"]
    rows = (in_fresh_process(measure, name) for name in NETS)
    print_table("Inference", [*header, "Caffe's peak MiB", "Where the time goes"], rows)
