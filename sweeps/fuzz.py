"""Exports random programs for every target, with passes on and off, and runs them.

python -m sweeps.fuzz 5000
python -m sweeps.fuzz 5000 --quick  # the programs of docs/figures.md
"""

from __future__ import annotations

import argparse
import itertools
import logging
import tempfile
import warnings
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor

import pytorch_to_caffe as p2c
from pytorch_to_caffe import runtimes
from pytorch_to_caffe.diagnostics import Code
from pytorch_to_caffe.verify import relative_error

from .programs import Program

TOLERANCE = 1e-4
_SATURATED = 1e-5  # far out, an activation is precise in absolute terms only
RUNTIMES = {
    "caffe": ["caffe", "builtin"],
    "opencv": ["opencv", "builtin"],
    "dpu": ["builtin"],
    "nnie": ["builtin"],
}


class Expected(NamedTuple):
    inputs: tuple[Tensor, ...]
    outputs: list[Tensor]
    allowed: list[Tensor]
    """The largest error of each element."""


@torch.no_grad()
def _with_noise(program: Program, inputs: tuple[Tensor, ...]) -> list[list[Tensor]]:
    """Run a program exactly, then four times under noise of the size of float32's rounding."""
    runs = []
    for noise in (0, *[3e-7] * 4):
        program.state.clear()
        runs.append(program(*inputs, noise=noise))
    return runs


def _agree(runs: list[list[Tensor]]) -> bool:
    pairs = [pair for other in runs[1:] for pair in zip(other, runs[0], strict=True)]
    return all(relative_error(a.numpy(), b.numpy()) < TOLERANCE / 5 for a, b in pairs)


def is_stable(program: Program, inputs: tuple[Tensor, ...]) -> bool:
    """Tell whether PyTorch agrees with itself under noise."""
    return _agree(_with_noise(program, inputs))


@torch.no_grad()
def expect(program: Program, inputs: tuple[Tensor, ...], floor: float = 0.0) -> Expected | None:
    """Work out the right outputs, unless the program fails, overflows or is unstable there.

    Each element is compared with its own size, so that one large value hides no other.
    """
    try:
        runs = _with_noise(program, inputs)
        program(*(x + 1 for x in inputs))  # a program with state must meet another input first
        outputs = program(*inputs)
    except (RuntimeError, ValueError, IndexError):
        return None
    if not _agree(runs) or not all(x.isfinite().all() for x in program.all_tensors(inputs)):
        return None
    allowed = []
    for exact, *noisy in zip(*runs, strict=True):
        spread = torch.stack([(other - exact).abs() for other in noisy]).amax(0)
        own = TOLERANCE * (exact.abs() + min(1, float(exact.abs().max()) or 1)) + 20 * spread
        allowed.append(own.clamp(max=TOLERANCE * (float(exact.abs().max()) or 1)) + floor)
    return Expected(inputs, outputs, allowed)


def differences(result: p2c.Export, cases: list[Expected]) -> Iterator[str]:
    """Run the saved files in each of the target's runtimes, and describe what comes out wrong."""
    with tempfile.TemporaryDirectory() as folder:
        files = runtimes.Files(Path(folder, "net.prototxt"), Path(folder, "net.caffemodel"))
        result.save(files.prototxt, files.caffemodel)
        for name in RUNTIMES[result.target]:
            runtime = runtimes.load(name, files)
            for number, case in enumerate(cases):
                blobs = zip(result.inputs.items(), case.inputs, strict=True)
                fed = {
                    n: x.numpy() if x.ndim == len(s) else x.numpy().reshape(-1, *s[1:])
                    for (n, s), x in blobs
                }
                got = runtime.run(fed, result.output_names)
                for blob, exact, allowed in zip(result.outputs, *case[1:], strict=True):
                    values, wanted = torch.tensor(got[blob]).squeeze(), exact.squeeze()
                    if values.shape != wanted.shape:
                        yield f"{name}, input {number}: {blob} has the shape {got[blob].shape}"
                    elif not ((error := (values - wanted).abs()) <= allowed.squeeze()).all():
                        yield f"{name}, input {number}: {blob} is off by {error.max():.2g}"


def trials(
    seed: int, harsh: bool = True, optimizing: Sequence[bool] = (False, True)
) -> Iterator[tuple[str, str, str]]:
    """Yield the target, the outcome and its details, for each way to export this seed's program."""
    program = Program(seed, harsh)
    example, other = program.inputs(), program.inputs()
    if (usual := expect(program, other)) is None:
        yield "all", "ill-conditioned", ""
        return
    cases = [
        usual,
        *filter(None, (expect(program, x, _SATURATED) for x in program.extreme_inputs())),
    ]
    larger = expect(program, tuple(torch.cat([x, -2 * x, x.flip(-1)]) for x in other))
    for target, optimize in itertools.product(RUNTIMES, optimizing):
        program.state.clear()
        try:
            result = p2c.export(program, example, target=target, optimize=optimize)
            any_batch = larger is not None and not result.fixed_batch
            wrong = next(differences(result, [*cases, larger] if any_batch else cases), None)
            outcome, cause = "WRONG" if wrong else "right", wrong
        except p2c.ExportError as error:
            faults = [b for b in error.blockers if b.code is Code.INTERNAL]
            is_wrong = isinstance(error, p2c.VerificationError) or faults
            outcome, cause = "WRONG" if is_wrong else "refused", str((faults or [error])[0])
        yield target, outcome, f"seed {seed}, {target}, optimize={optimize}: {cause}\n{program}"


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("count", type=int, help="how many well-conditioned programs to run")
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument(
        "--quick",
        action="store_true",
        help="optimize two programs in three, and export each only one way",
    )
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    torch.set_num_threads(1)
    counts: Counter[tuple[str, str]] = Counter()
    seed = options.first_seed
    while seed - options.first_seed - counts["all", "ill-conditioned"] < options.count:
        for target, outcome, details in trials(
            seed, optimizing=[seed % 3 > 0] if options.quick else (False, True)
        ):
            counts[target, outcome] += 1
            if outcome == "WRONG":
                print(details, end="\n\n", flush=True)
        seed += 1
    for (target, outcome), count in sorted(counts.items()):
        print(f"{target:7}{outcome:16}{count}")
    return int(any(outcome == "WRONG" for _, outcome in counts))


if __name__ == "__main__":
    raise SystemExit(main())
