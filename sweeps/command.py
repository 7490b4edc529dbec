"""Runs `convert` itself on the sweep's models, with its default verification, on every target.

A right net that the command calls wrong shows as ALARM.

python -m sweeps.command                       # everything
python -m sweeps.command squeezenet ultralytics/ --target opencv dpu
"""

from __future__ import annotations

import argparse
import contextlib
import functools
import io
import json
import tempfile
import time
import warnings
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
from torch import nn

from pytorch_to_caffe import cli
from pytorch_to_caffe.targets import TARGETS, find_target

from . import zoo
from .models import last_convolutions


@functools.lru_cache(1)
def _built(group: str, name: str) -> zoo.Built:
    torch.manual_seed(0)
    return zoo.GROUPS[group][name]()


def model(group: str, name: str) -> nn.Module:
    """What the command's MODEL argument calls. One model serves all the targets."""
    return _built(group, name)[0]


def _inputs(draw: zoo.Draw, folder: Path) -> Iterator[str]:
    """Images are given by their shape, as users do. Ids and masks need a file."""
    for number, tensor in enumerate(draw(1)):
        if tensor.is_floating_point():
            yield "x".join(map(str, tensor.shape))
        else:
            np.save(path := folder / f"input{number}.npy", tensor.numpy())
            yield str(path)


def convert(group: str, name: str, target: str) -> tuple[str, str]:
    """The outcome, which is right, refused, ALARM or FAILED, and its details."""
    module, draw = _built(group, name)
    up_to_head = find_target(target).is_chip and name.startswith("yolo")
    said = io.StringIO()
    with tempfile.TemporaryDirectory() as folder:
        words = ["convert", f"{__name__}:model({group!r}, {name!r})", "--json"]
        words += ["--target", target, "--output", f"{folder}/net"]
        words += [f"--input={text}" for text in _inputs(draw, Path(folder))]
        words += [f"--stop-at={path}" for path in last_convolutions(module) if up_to_head]
        with contextlib.redirect_stdout(said), contextlib.redirect_stderr(io.StringIO()):
            cli.main(words)
    document = json.loads(said.getvalue())
    error, verification = document["error"], document.get("verification")
    if error is None:
        return "right", f"{verification['error']:.0e} in {verification['runtime']}"
    if verification:
        return "ALARM", f"{verification['first_divergence']} {document['warnings']}"
    if error["blockers"]:
        return "refused", error["blockers"][0]["reason"]
    return "FAILED", " ".join(error["message"].split())


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("only", nargs="*", help="parts of GROUP/NAME")
    parser.add_argument("--target", nargs="+", choices=list(TARGETS), default=list(TARGETS))
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    counts: Counter[str] = Counter()
    for group, members in zoo.GROUPS.items():
        for name in members:
            if any(part in f"{group}/{name}" for part in options.only or [""]):
                for target in options.target:
                    start = time.perf_counter()
                    outcome, details = convert(group, name, target)
                    counts[outcome] += 1
                    took = f"{time.perf_counter() - start:.0f} s"
                    print(f"{target}/{group}/{name}", outcome, took, details, flush=True)
    print(", ".join(f"{count} {outcome}" for outcome, count in counts.items()))
    return int(bool(counts["ALARM"] or counts["FAILED"]))


if __name__ == "__main__":
    raise SystemExit(main())
