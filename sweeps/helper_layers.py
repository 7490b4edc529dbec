"""Counts what a chip's helper layers cost: the net's MACs over the model's own.

python -m sweeps.helper_layers                   # the usual CNNs
python -m sweeps.helper_layers regnet_x_400mf    # others from torchvision
"""

from __future__ import annotations

import sys

import torch
import torchvision

import pytorch_to_caffe as p2c

from . import models, zoo

MODELS = (
    *("shufflenet_v2_x0_5", "resnet18", "resnet50", "resnext50_32x4d", "regnet_x_400mf"),
    *("squeezenet1_1", "googlenet", "densenet121", "mobilenet_v2", "mnasnet0_5", "efficientnet_b2"),
    *("Unet", "yolov5n", "yolov8n"),
)


def build(name: str) -> tuple[torch.nn.Module, list[str]]:
    """A model, and where to stop. A YOLO gets leaky ReLUs, and ends before its decoding."""
    if name.startswith("yolo"):
        model, _ = zoo.leaky_yolo(name)
        return model, models.last_convolutions(model)
    if name == "Unet":
        return zoo.segmenter(name)[0], []
    options = {"init_weights": False} if name == "googlenet" else {}
    return torchvision.models.get_model(name, **options).eval(), []


def row(name: str) -> list[str]:
    (model, stop_at), x = build(name), torch.randn(1, 3, 224, 224)

    def macs(target: str) -> int:
        return p2c.export(model, x, target=target, stop_at=stop_at)._graph.macs

    own = macs("caffe")
    cells = [name]
    for target in ("dpu", "nnie"):
        try:
            cells.append(f"{macs(target) / own:.2f}")
        except p2c.ExportError:
            cells.append("refused")
    return cells


if __name__ == "__main__":
    print("| Model | `dpu` | `nnie` |\n|---|--:|--:|")
    for name in sys.argv[1:] or MODELS:
        print(f"| {' | '.join(row(name))} |", flush=True)
