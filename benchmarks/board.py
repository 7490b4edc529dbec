"""The board's program beside other ways to do the host's work, on one thread of this machine."""

from __future__ import annotations

import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from statistics import median
from typing import Any

import cv2
import numpy as np
import skimage.data
import torch
from torch import Tensor, nn
from torchvision.ops import batched_nms, box_convert

import pytorch_to_caffe as p2c
from sweeps import zoo

from .host import PASSES, ROUNDS, cpu_seconds, own_decode
from .measure import print_table
from .release import check_out

FLOAT_HOST = "97df5c5"
"""The last commit whose only host's code worked on floats."""

_HERE = Path(__file__).parent
_COMPILER = "cc", "-std=c99", "-O3", "-ffp-contract=off", "-fno-trapping-math"  # as the Makefile
_NATIVE = "-march=native"  # OpenCV too picks the widest vectors that the processor has
_CANDIDATES = 200  # boxes above the least score
_DEPLOY = """
import sys, torch, torchvision, pytorch_to_caffe as p2c
model = torchvision.models.mobilenet_v3_large().eval()
p2c.deploy(model, torch.randn(1, 3, 224, 224), target="dpu").save(sys.argv[1])
"""
Way = Callable[[], float]
"""Gives milliseconds."""


def on_board(
    deployment: p2c.Deployment, folder: Path, frame: Any, *size: int, flags: Sequence[str] = ()
) -> Way:
    """Time all that the host does for a frame in NV12."""
    deployment.save(folder, simulation=False)
    library = [folder / f"board/{name}.c" for name in ("board", "frames", "results", "model", "pc")]
    sources = f"-I{folder}/board", _HERE / "board_times.c", *library, "-lm"
    subprocess.run([*_COMPILER, *flags, *sources, "-o", folder / "times"], check=True)
    command = [folder / "times", folder, *map(str, (PASSES, *size))]
    return lambda: float(subprocess.check_output(command, input=frame.tobytes()))


def in_python(work: Callable[[], Any]) -> Way:
    return lambda: cpu_seconds(work) / PASSES * 1000


def frames(folder: Path, letterbox: bool, method: int = cv2.INTER_LINEAR) -> tuple[Way, Way]:
    rgb = cv2.resize(skimage.data.astronaut(), (1920, 1080))
    luma, chroma = np.split(cv2.cvtColor(rgb, cv2.COLOR_RGB2YUV_I420).ravel(), [1920 * 1080])
    nv12 = np.append(luma, chroma.reshape(2, -1).T).reshape(-1, 1920)
    fit: Any = {"letterbox": 640} if letterbox else {"resize": (640, 640)}
    x, model = (
        torch.rand(1, 3, 640, 640),
        nn.Sequential(nn.MaxPool2d(8), nn.MaxPool2d(8), nn.Conv2d(3, 4, 1)),
    )
    preprocess = p2c.Preprocess(1 / 255, **fit)
    deployment = p2c.deploy(model, x, target="dpu", preprocess=preprocess, calibration=[x])

    def opencv() -> Any:
        image = cv2.cvtColor(nv12, cv2.COLOR_YUV2RGB_NV12)
        image = cv2.resize(image, (640, 360 if letterbox else 640), interpolation=method)
        if letterbox:
            image = cv2.copyMakeBorder(image, 140, 140, 0, 0, cv2.BORDER_CONSTANT, value=[114] * 3)
        return cv2.convertScaleAbs(image, alpha=0.5)  # Python has no convertTo

    return on_board(deployment, folder, nv12, 1920, 1080, flags=[_NATIVE]), in_python(opencv)


def decode(folder: Path) -> tuple[Way, Way]:
    model, _ = zoo.yolo("yolov8n", 640)
    pixels = np.random.default_rng(0).integers(0, 256, (960, 640), np.uint8)
    x = torch.from_numpy(cv2.cvtColor(pixels, cv2.COLOR_YUV2RGB_NV12)).permute(2, 0, 1)[None] / 255
    least = float(model(x)[0][0, 4:].amax(0).topk(_CANDIDATES).values[-1])
    options: Any = {"target": "dpu:vitis_ai=3.5", "substitute": "smooth_as_hard"}
    task = p2c.tasks.Detect("yolov8", score=least, boxes=0)
    options |= {"task": task, "preprocess": p2c.Preprocess(1 / 255), "calibration": [x]}
    deployment = p2c.deploy(FirstOutput(model), x, **options)
    ours = on_board(deployment, folder, pixels, 640, 640, flags=["-DWITHOUT_INPUT"])
    head = own_decode(model, x)

    def pytorch() -> Tensor:
        rows = head()[0].T
        scores, classes = rows[:, 4:].max(1)
        kept = scores > least
        boxes = box_convert(rows[kept, :4], "cxcywh", "xyxy")
        return batched_nms(boxes, scores[kept], classes[kept], task.iou)

    return ours, in_python(pytorch)


class FirstOutput(nn.Sequential):
    def forward(self, x: Tensor) -> Tensor:
        return super().forward(x)[0]


def host_steps(folder: Path) -> tuple[Way, Way]:
    check_out(old := folder / "old", FLOAT_HOST)
    subprocess.run([sys.executable, "-c", _DEPLOY, "out"], cwd=old, check=True, capture_output=True)
    sources = "-Iout", _HERE / "float_host_times.c", "out/host.c", "-lm"
    subprocess.run([*_COMPILER, *sources, "-o", "times"], cwd=old, check=True)
    command = [old / "times", old / "out/host.bin", str(PASSES)]

    model, _ = zoo.torchvision_model("mobilenet_v3_large")
    x, preprocess = torch.rand(1, 3, 224, 224), p2c.Preprocess(1 / 255)
    deployment = p2c.deploy(model, x, target="dpu", preprocess=preprocess, calibration=[x, 1 - x])
    frame, size = np.random.default_rng(0).integers(0, 256, 224 * 336, np.uint8), (224, 224)
    ours = on_board(deployment, folder / "new", frame, *size)
    return ours, lambda: float(subprocess.check_output(command))


CASES: dict[str, tuple[str, Callable[[Path], tuple[Way, Way]]]] = {
    "1080p NV12 to a letterbox of 640": ("OpenCV", lambda folder: frames(folder, True)),
    "1080p NV12 stretched to 640": ("OpenCV", lambda folder: frames(folder, False)),
    "The same": ("OpenCV, with `INTER_AREA`", lambda folder: frames(folder, False, cv2.INTER_AREA)),
    "YOLOv8n's decode and NMS": ("PyTorch and torchvision", decode),
    "MobileNetV3-large's host, Vitis AI 2.0": (f"`host.c` of {FLOAT_HOST}", host_steps),
}


@torch.no_grad()
def row(name: str) -> list[str]:
    other, ways_in = CASES[name]
    with tempfile.TemporaryDirectory() as folder:
        ways = ways_in(Path(folder))
        rounds = [[way() for way in ways] for _ in range(ROUNDS)]
    ours, theirs = map(median, zip(*rounds, strict=True))
    return [name, other, f"{ours:.2f}", f"{theirs:.2f}", f"{median(a / b for a, b in rounds):.2f}"]


def main() -> None:
    cv2.setNumThreads(1)
    title = "The host's work for one frame. CPU time, as the median of rounds that take turns."
    print_table(title, ["Work", "Beside", "Our ms", "Their ms", "Ratio"], map(row, CASES))
