"""The whole `convert` command, beside a process that builds, runs and saves the model."""

from __future__ import annotations

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from .measure import Cost, print_table, typical

ROUNDS = 3
MODELS = ("resnet50", "vit_b_16")

_FLOOR = """
import sys, torch, torchvision
model = torchvision.models.get_model(sys.argv[1]).eval()
with torch.no_grad():
    model(torch.randn(1, 3, 224, 224))
with open(sys.argv[2], "wb") as file:
    file.writelines(tensor.numpy().data for tensor in model.state_dict().values())
"""


def cost_of_process(*words: str | Path) -> Cost:
    """Run Python, and give its CPU seconds and its peak memory. It has one thread."""
    process = subprocess.Popen([sys.executable, *words], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, process.args)
    return Cost(usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)


def row(name: str, folder: Path) -> list[str]:
    convert = ["convert", f"torchvision.models:{name}", "-i", "1x3x224x224", "-o", folder / "net"]
    floors, commands = [], []
    for _ in range(ROUNDS):  # in turns, so that a busy moment hits both alike
        floors.append(cost_of_process("-c", _FLOOR, name, folder / "weights"))
        commands.append(
            cost_of_process("-m", "pytorch_to_caffe", *convert, "--report", folder / "net.html")
        )
    floor, command = typical(floors), typical(commands)
    weights = (folder / "weights").stat().st_size / 2**20
    extra = command.extra_mib - floor.extra_mib
    times = [floor.seconds, command.seconds, command.seconds / floor.seconds]
    sizes = [f"{weights:.0f}", f"{extra:.0f}", f"{extra / (2 * weights + 100):.2f}"]
    return [name, *(f"{figure:.2f}" for figure in times), *sizes]


def rows() -> Iterator[list[str]]:
    for name in MODELS:
        with tempfile.TemporaryDirectory() as folder:
            yield row(name, Path(folder))


def main() -> None:
    times = ["Floor, CPU seconds", "Command, CPU seconds", "Times the floor"]
    sizes = ["Weights, MiB", "Extra MiB", "Of 2 x weights + 100 MiB"]
    print_table("`convert` with verification and a report", ["Model", *times, *sizes], rows())
    seconds = cost_of_process("-m", "pytorch_to_caffe", "convert", "--help").seconds
    print(f"\n`convert --help` takes {seconds:.2f} s.")
