"""Exporting and saving, beside an earlier commit of this package."""

from __future__ import annotations

import io
import json
import shutil
import subprocess
import sys
import tarfile
import tempfile
from collections.abc import Iterator
from pathlib import Path
from statistics import median

from .measure import print_table

RELEASE = "92b3d8e"
ROUNDS = 9
_ROOT = Path(__file__).parents[1]

# It runs in the folder of the version under test, and uses only what both have.
_SCRIPT = """
import json, pathlib, sys, tempfile, time, torch, torchvision
from benchmarks.measure import cost_of
from pytorch_to_caffe import export

torch.set_num_threads(1)
model, x = torchvision.models.get_model(sys.argv[1]).eval(), torch.randn(1, 3, 224, 224)
export(torch.nn.ReLU(), x)  # imports, which benchmarks/imports.py times
with tempfile.TemporaryDirectory() as folder:
    files = [pathlib.Path(folder, name) for name in "pm"]
    for _ in sys.stdin:
        start = time.process_time()
        cost = cost_of(lambda: export(model, x).save(*files))
        print(json.dumps([time.process_time() - start, cost.extra_mib]), flush=True)
"""


def check_out(folder: Path, commit: str = RELEASE) -> None:
    archive = subprocess.check_output(["git", "archive", commit], cwd=_ROOT)
    with tarfile.open(fileobj=io.BytesIO(archive)) as files:
        files.extractall(folder, filter="data")
    for schema in (_ROOT / "caffe_proto" / "schemas").glob("*.binpb"):
        shutil.copy(schema, folder / "caffe_proto" / "schemas")


def costs(name: str, folders: list[Path]) -> list[list[list[float]]]:
    """Give each version's CPU seconds and extra MiB per round. The versions take turns."""
    command, pipe = [sys.executable, "-c", _SCRIPT, name], subprocess.PIPE
    workers = [subprocess.Popen(command, cwd=f, stdin=pipe, stdout=pipe) for f in folders]
    found: list[list[list[float]]] = [[] for _ in workers]
    for _ in range(ROUNDS):
        for worker, rounds in zip(workers, found, strict=True):
            assert worker.stdin and worker.stdout
            worker.stdin.write(b"\n")
            worker.stdin.flush()
            rounds.append(json.loads(worker.stdout.readline()))
    for worker in workers:
        worker.communicate()
    return found


def rows() -> Iterator[list[str]]:
    with tempfile.TemporaryDirectory() as folder:
        check_out(Path(folder))
        for name in ("resnet50", "vgg11_bn", "mobilenet_v2", "vit_b_32"):
            then, now = costs(name, [Path(folder), _ROOT])
            ratio = median(new[0] / old[0] for old, new in zip(then, now, strict=True))
            seconds = [f"{median(cost[0] for cost in rounds):.2f}" for rounds in (then, now)]
            memory = [f"{max(cost[1] for cost in rounds):.0f}" for rounds in (then, now)]
            yield [name, *seconds, f"{ratio:.2f}", *memory]


def main() -> None:
    header = ["Model", "Seconds then", "Seconds now", "Ratio", "Extra MiB then", "Extra MiB now"]
    print_table(f"Export and save, beside {RELEASE}", header, rows())
