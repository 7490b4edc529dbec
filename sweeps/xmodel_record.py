"""Records what AMD's tools answer for a few small nets, so that the tests need neither.

python -m sweeps.xmodel_record tests/fixtures/xmodel RUNNER_LIBRARY PYTHON_THAT_IMPORTS_XNNC

A random net is kept if it has an op that no earlier one had. Its file holds the .xmodel, one
sample, and the cpu-runner's outputs. For the older DPU it also holds the .xmodel that xnnc made.
"""

from __future__ import annotations

import itertools
import json
import sys
import tempfile
from pathlib import Path

import numpy as np

from tests.xmodel_reader import Xmodel, nets_of

from .xmodel import Judge, front_end, random_case, simulated, vart_runner

_LARGEST = 20_000  # bytes of an .xmodel
_TARGETS, _SEEDS = ("dpu:vitis_ai=2.0", "dpu:vitis_ai=3.5"), 250


def record(out: Path, scratch: Path, runner: Judge, xnnc: Judge) -> None:
    seen: set[str] = set()
    for target, seed in itertools.product(_TARGETS, range(_SEEDS)):
        _, deployment, samples = random_case(seed, target)
        if deployment is None or len(deployment.nets) != 1:
            continue
        deployment.save(folder := Path(tempfile.mkdtemp(dir=scratch)), simulation=False)
        ((stem, fed, _),) = simulated(deployment, samples[0])
        step = nets_of(folder)[stem]
        files = {"ours": folder / step["xmodel"]}
        new = {op.type for op in Xmodel(files["ours"]).ops.values()} - seen
        if (
            not new
            or files["ours"].stat().st_size + 4 * sum(x.size for x in fed.values()) > _LARGEST
        ):
            continue
        seen |= new
        if "deploy_prototxt" in step:
            xnnc(folder, step, fed)
            files["xnnc"] = (folder / step["deploy_prototxt"]).with_suffix(".xmodel")
        arrays = {name: np.fromfile(path, np.uint8) for name, path in files.items()}
        arrays |= {f"in {n}": x for n, x in fed.items()}
        arrays |= {f"out {n}": x for n, x in runner(folder, step, fed).items()}
        ports = json.dumps({side: step[side] for side in ("inputs", "outputs")})
        np.savez_compressed(out / f"{max(new)}.npz", step=ports, **arrays)


if __name__ == "__main__":
    out, library, python = sys.argv[1:] if len(sys.argv) == 4 else sys.exit(__doc__)
    Path(out).mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as name:
        record(Path(out), Path(name), vart_runner(Path(library), Path(name)), front_end(python))
