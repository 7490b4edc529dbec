"""Counts what a chip's helper layers cost: the net's multiplies over the model's own.

python -m sweeps.helper_layers                   # the usual CNNs
python -m sweeps.helper_layers regnet_x_400mf    # others from torchvision
"""

from __future__ import annotations

import sys

import torch
import torchvision

import pytorch_to_caffe as p2c

MODELS = (
    *("shufflenet_v2_x0_5", "resnet18", "resnet50", "resnext50_32x4d", "regnet_x_400mf"),
    *("squeezenet1_1", "googlenet", "densenet121", "mobilenet_v2", "mnasnet0_5", "efficientnet_b2"),
)


def row(name: str) -> list[str]:
    options = {"init_weights": False} if name == "googlenet" else {}
    model, x = torchvision.models.get_model(name, **options).eval(), torch.randn(1, 3, 224, 224)
    own = p2c.export(model, x)._graph.macs
    cells = [name]
    for target in ("dpu", "nnie"):
        try:
            cells.append(f"{p2c.export(model, x, target=target)._graph.macs / own:.2f}")
        except p2c.ExportError:
            cells.append("refused")
    return cells


if __name__ == "__main__":
    print("| Model | `dpu` | `nnie` |\n|---|--:|--:|")
    for name in sys.argv[1:] or MODELS:
        print(f"| {' | '.join(row(name))} |", flush=True)
