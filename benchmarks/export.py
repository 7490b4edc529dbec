"""Exporting and saving, beside the floor: one forward pass plus writing the raw weights."""

from __future__ import annotations

import importlib
import itertools
import logging
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
import torchvision

# By name, so that the lazy imports happen here and are not timed.
from pytorch_to_caffe import export, save_caffemodel, save_prototxt, trans_net

from .measure import Cost, cost_of, in_fresh_process, print_table, typical

ROUNDS = 7
BALLAST_MIB = 2000


def floor(model: torch.nn.Module, x: torch.Tensor, folder: Path) -> None:
    with torch.no_grad():
        model(x)
    with (folder / "weights").open("wb") as file:
        file.writelines(tensor.numpy().data for tensor in model.state_dict().values())


def export_and_save(model: torch.nn.Module, x: torch.Tensor, folder: Path) -> None:
    export(model, x).save(folder / "p", folder / "m")


def classic(model: torch.nn.Module, x: torch.Tensor, folder: Path) -> None:
    trans_net(model, x)
    save_prototxt(folder / "p")
    save_caffemodel(folder / "m")


def onnx(model: torch.nn.Module, x: torch.Tensor, folder: Path) -> None:
    torch.onnx.export(model, (x,), folder / "net.onnx", verbose=False)


WAYS = {
    "floor": floor,
    "`export` + `save`": export_and_save,
    "classic calls": classic,
    "`torch.onnx.export`": onnx,
}


def measure(name: str, way: str, memory: str) -> tuple[Cost, float]:
    if WAYS[way] is onnx:
        logging.disable(logging.WARNING)
        importlib.import_module("onnxscript")
    model, x = torchvision.models.get_model(name).eval(), torch.randn(1, 3, 224, 224)
    weights = sum(tensor.nbytes for tensor in model.state_dict().values()) / 2**20
    # A virtual machine's host takes idle pages back, and their next use is several times slower.
    # So each way is given the same kind: pages just freed, or what is left once those are taken.
    ballast = np.ones(BALLAST_MIB * 2**20, np.uint8)
    if memory == "just freed":
        del ballast
    with tempfile.TemporaryDirectory() as folder:
        return cost_of(lambda: WAYS[way](model, x, Path(folder))), weights


def rows(name: str, memory: str) -> Iterator[list[str]]:
    runs: dict[str, list[Cost]] = {way: [] for way in WAYS}
    for turn in range(ROUNDS):  # in turns, so that a busy moment hits every way alike
        for way in WAYS:
            if WAYS[way] is not onnx or turn == 0:
                cost, weights = in_fresh_process(measure, name, way, memory)
                runs[way].append(cost)
    floor_seconds = typical(runs["floor"]).seconds
    for way, costs in runs.items():
        seconds, extra = typical(costs)
        times = [f"{seconds:.2f}", f"{seconds / floor_seconds:.2f}"]
        yield [name, memory, way, *times, f"{extra:.0f}", f"{extra / (1.1 * weights + 100):.2f}"]


def main() -> None:
    header = ["Model", "Pages", "Way", "Seconds", "Times the floor", "Extra MiB"]
    cases = itertools.product(("resnet50", "vgg11_bn"), ("just freed", "idle"))
    table = (row for case in cases for row in rows(*case))
    print_table("Export", [*header, "Of 1.1 x weights + 100 MiB"], table)
