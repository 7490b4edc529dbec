"""How time and memory grow with the size of a net, and over many exports."""

from __future__ import annotations

import itertools
import tempfile
from collections.abc import Iterator
from pathlib import Path

import torch
from torch import nn

from .export import classic, export_and_save
from .measure import Cost, cost_of, in_fresh_process, memory_mib, print_table, typical

ROUNDS = 3


def deep(layers: int, side: int = 8) -> tuple[nn.Module, torch.Tensor]:
    pairs = [(nn.Conv2d(8, 8, 3, padding=1), nn.ReLU()) for _ in range(layers // 2)]
    return nn.Sequential(*itertools.chain(*pairs)), torch.randn(1, 8, side, side)


NETS = {
    "Layers": (1000, deep),
    "LSTM steps": (1000, lambda steps: (nn.LSTM(64, 64, 2), torch.randn(steps, 1, 64))),
    "GRU steps (unrolled)": (100, lambda steps: (nn.GRU(64, 64), torch.randn(steps, 1, 64))),
    "Layers of 8 MiB activations": (20, lambda layers: deep(layers, 512)),
}


def measure(name: str, size: int) -> Cost:
    model, x = NETS[name][1](size)
    with tempfile.TemporaryDirectory() as folder:
        export_and_save(*NETS[name][1](2), Path(folder))  # a first export pays extra
        return cost_of(lambda: export_and_save(model, x, Path(folder)))


def growth() -> Iterator[list[str]]:
    for name, (size, _) in NETS.items():
        costs = [in_fresh_process(measure, name, n) for n in (size, 10 * size) * ROUNDS]
        small, large = typical(costs[::2]), typical(costs[1::2])
        times = [
            f"{small.seconds:.2f}, {large.seconds:.2f}",
            f"{large.seconds / small.seconds:.1f}",
        ]
        yield [
            f"{name}: {size:,}, {10 * size:,}",
            *times,
            f"{small.extra_mib:.0f}, {large.extra_mib:.0f}",
        ]


def candidate(number: int) -> tuple[nn.Module, torch.Tensor]:
    """A new model of 2 to 4 MiB, so that one that is kept alive shows."""
    if number % 3:
        convolutions = (nn.Conv2d(128, 128, 3, padding=1) for _ in range(4 + number % 4))
        return nn.Sequential(*convolutions), torch.randn(1, 128, 4, 4)
    return nn.TransformerEncoderLayer(128, 4, batch_first=True), torch.randn(1, 32, 128)


def many_exports() -> list[str]:
    marks = []
    with tempfile.TemporaryDirectory() as folder:
        for count in range(1, 1001):
            (classic if count % 2 else export_and_save)(*candidate(count), Path(folder))
            if count in (100, 1000):
                marks.append(memory_mib("VmHWM"))
    return [f"{marks[0]:.0f}", f"{marks[1]:.0f}", f"{marks[1] / marks[0]:.3f}"]


def main() -> None:
    print_table("Growth", ["Sizes", "Seconds", "Time ratio", "Extra MiB"], growth())
    header = ["Peak MiB after 100 exports", "After 1,000", "Ratio"]
    print_table("Many exports", header, [in_fresh_process(many_exports)])
