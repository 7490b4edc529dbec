"""What importing the package adds to importing torch."""

from __future__ import annotations

import compileall
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from statistics import median

from .measure import print_table

_SCRIPT = """
from time import perf_counter
start = perf_counter()
import torch
middle = perf_counter()
from pytorch_to_caffe import export, trans_net
print(middle - start, perf_counter() - middle)
"""


def row(state: str, folder: str) -> list[str]:
    command = [sys.executable, "-B", "-c", _SCRIPT]
    outputs = [subprocess.check_output(command, cwd=folder).split() for _ in range(7)]
    torch, ours = (median(map(float, column)) for column in zip(*outputs, strict=True))
    return [state, f"{torch:.2f}", f"{ours:.3f}", f"{ours / torch:.1%}"]


def rows() -> Iterator[list[str]]:
    with tempfile.TemporaryDirectory() as folder:
        for name in ("pytorch_to_caffe", "caffe_proto"):
            source, bytecode = Path(__file__).parents[1] / name, shutil.ignore_patterns("*.pyc")
            shutil.copytree(source, Path(folder, name), ignore=bytecode)
        yield row("Source alone", folder)
        compileall.compile_dir(folder, quiet=1)
        yield row("With bytecode, as pip installs it", folder)


def main() -> None:
    print_table("Import", ["The package", "torch, seconds", "Ours, seconds", "Added"], rows())
