"""Exports random programs for every target, with passes on and off, and runs them.

python -m sweeps.fuzz 5000
"""

from __future__ import annotations

import argparse
import logging
import warnings
from collections import Counter
from collections.abc import Iterator

import torch
from torch import Tensor

import pytorch_to_caffe as p2c
from pytorch_to_caffe.diagnostics import Code
from pytorch_to_caffe.verify import relative_error

from .programs import Program

TOLERANCE = 1e-4
RUNTIMES = {
    "caffe": ["caffe", "builtin"],
    "opencv": ["opencv", "builtin"],
    "dpu": ["builtin"],
    "nnie": ["builtin"],
}


@torch.no_grad()
def is_stable(program: Program, inputs: tuple[Tensor, ...]) -> bool:
    """Whether PyTorch agrees with itself under noise of the size of float32's rounding."""
    exact = program(*inputs)
    noisy = [program(*inputs, noise=3e-7) for _ in range(4)]
    pairs = [pair for other in noisy for pair in zip(other, exact, strict=True)]
    return all(relative_error(a.numpy(), b.numpy()) < TOLERANCE / 5 for a, b in pairs)


@torch.no_grad()
def larger_batches(program: Program, inputs: tuple[Tensor, ...]) -> list[tuple[Tensor, ...]]:
    """Inputs with twice the samples, unless the program has the batch size written into it."""
    doubled = tuple(torch.cat(pair) for pair in zip(inputs, program.inputs(), strict=True))
    if any(".shape[0]" in step or "*t[" in step or "reshape(" in step for step in program.steps):
        return []
    try:
        return [doubled] if is_stable(program, doubled) else []
    except (RuntimeError, ValueError):
        return []


def trials(seed: int) -> Iterator[tuple[str, str, str]]:
    """The target, the outcome and its details, for each way to export this seed's program."""
    program = Program(seed)
    example, other = program.inputs(), program.inputs()
    if not is_stable(program, other):
        yield "all", "ill-conditioned", ""
        return
    larger = larger_batches(program, other)
    for target, runtimes in RUNTIMES.items():
        for optimize in (False, True):
            try:
                result = p2c.export(program, example, target=target, optimize=optimize)
                samples = [other] if result.fixed_batch else [other, *larger]
                for runtime in runtimes:
                    result.verify(runtime, samples=samples, tolerance=TOLERANCE, layers=False)
                yield target, "right", ""
            except p2c.ExportError as error:
                failures = [b for b in error.blockers if b.code is Code.INTERNAL]
                wrong = isinstance(error, p2c.VerificationError) or bool(failures)
                cause = failures[0] if failures else error
                details = f"seed {seed}, {target}, optimize={optimize}: {cause}\n{program}"
                yield target, "WRONG" if wrong else "refused", details


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("count", type=int, help="how many well-conditioned programs to run")
    parser.add_argument("--first-seed", type=int, default=0)
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    torch.set_num_threads(1)
    counts: Counter[tuple[str, str]] = Counter()
    seed = options.first_seed
    while seed - options.first_seed - counts["all", "ill-conditioned"] < options.count:
        for target, outcome, details in trials(seed):
            counts[target, outcome] += 1
            if outcome == "WRONG":
                print(details, end="\n\n", flush=True)
        seed += 1
    for (target, outcome), count in sorted(counts.items()):
        print(f"{target:7}{outcome:16}{count}")
    return int(any(outcome == "WRONG" for _, outcome in counts))


if __name__ == "__main__":
    raise SystemExit(main())
