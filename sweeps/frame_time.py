"""Compares ``deployment.frame_time`` with times that were measured on boards.

python -m sweeps.frame_time TIMES.csv

Its columns are constructor, input, arch, mhz, version and ms, as in
``torchvision.models.resnet18(),1x3x224x224,B4096,300,2.5,5.3``. The constructors are executed.
"""

from __future__ import annotations

import csv
import functools
import logging
import sys
from collections import defaultdict
from pathlib import Path

import numpy as np
import timm
import torch
import torchvision

import pytorch_to_caffe as p2c
from benchmarks.measure import print_table


@functools.cache
def estimated_ms(constructor: str, size: str, arch: str, mhz: float, new: bool) -> float:
    """Xilinx's own builds have hard gates where a model has smooth ones."""
    model = eval(constructor, {"timm": timm, "torchvision": torchvision}).eval()
    target = p2c.targets.Dpu(arch, vitis_ai="3.5" if new else "2.0", mhz=mhz)
    example = torch.randn([int(side) for side in size.split("x")])
    substitute = ["smooth_as_hard:1"] * new
    return p2c.deploy(model, example, target=target, substitute=substitute).frame_time.ms or 0


def main() -> None:
    logging.disable(logging.WARNING)
    errors = defaultdict(list)
    for row in csv.DictReader(Path(sys.argv[1]).read_text("utf-8").splitlines()):
        new = row["version"] in ("2.5", "3.0", "3.5")
        ms = estimated_ms(row["constructor"], row["input"], row["arch"], float(row["mhz"]), new)
        for group in row["constructor"], "all":
            errors[group].append(abs(ms / float(row["ms"]) - 1))
    rows = (
        [name, len(found), *(f"{x:.1%}" for x in np.percentile(found, [50, 90, 100]))]
        for name, found in errors.items()
    )
    print_table("Error of the estimate", ["Model", "Rows", "Median", "90%", "Worst"], rows)


if __name__ == "__main__":
    main()
