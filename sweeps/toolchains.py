"""Runs models, operator samples and random programs in the vendors' own toolchains.

python -m sweeps.toolchains mnn rknn sophgo      # everything; installs what is missing
python -m sweeps.toolchains rknn --models resnet # the models whose names hold this
python -m sweeps.toolchains mnn --programs 200 --first-seed 1000

The figures in docs/runtimes.md are for --first-seed 9000, and 20000 for rknn.
"""

from __future__ import annotations

import argparse
import functools
import itertools
import logging
import math
import sys
import warnings
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple
from unittest import mock

import torch
from torch import Tensor, nn

import pytorch_to_caffe as p2c
from pytorch_to_caffe import runtimes
from pytorch_to_caffe.cli.catalog.sample import Sample
from pytorch_to_caffe.cli.catalog.samples import SAMPLES
from pytorch_to_caffe.diagnostics import Code
from pytorch_to_caffe.verify import relative_error

from . import zoo
from .programs import Program
from .toolchain_cases import CASES

TOOLCHAINS = ("mnn", "rknn", "sophgo")
MODELS = (
    *zoo.CLASSIC,
    *("mobilenet_v3_small", "shufflenet_v2_x0_5", "efficientnet_b0", "lraspp_mobilenet_v3_large"),
    "yolov8n",  # through deploy, which leaves to the host what a toolchain lacks
)
_ROUNDING = {"rknn": 2**-11}  # float16's; the others compute in float32
_OUR_FAULTS = (Code.INTERNAL, Code.CONVERTER_FAILED)
# An INT8 chip rounds by itself. The files must then match the graph without the model's rounding.
_ON_PURPOSE = {"drop_fake_quantization": math.inf}
_STUCK = 20  # seconds of processor time for one small net


class Outcome(NamedTuple):
    case: str
    verdict: str  # right, refused, ill-conditioned or WRONG
    detail: str = ""


def judge(
    case: str,
    toolchain: str,
    model: nn.Module,
    example: object,
    other: object,
    make: Any = p2c.export,
    **options: Any,
) -> Outcome:
    """A net that we accept and the toolchain refuses counts as wrong."""
    try:
        result = make(model, example, target=toolchain, **options)
        outputs_only = {"layers": False} if make is p2c.export else {}
        checked = result.verify(toolchain, samples=[other], max_change=_ON_PURPOSE, **outputs_only)
    except p2c.VerificationError as error:
        return Outcome(case, "WRONG", str(error))
    except p2c.ExportError as error:
        ours = any(blocker.code in _OUR_FAULTS for blocker in error.blockers)
        return Outcome(case, "WRONG" if ours else "refused", str(error))
    return Outcome(case, "right", " ".join([f"{checked.error:.1e}", *checked.warnings]))


def models(toolchain: str, parts: Sequence[str], size: int | None) -> Iterator[Outcome]:
    for name in dict.fromkeys(name for part in parts or [""] for name in MODELS if part in name):
        model, draw = _built(name, size)
        make = p2c.export if name in zoo.GROUPS["torchvision"] else p2c.deploy
        yield judge(name, toolchain, model, draw(1), draw(1), make)


@functools.cache
def _built(name: str, size: int | None) -> zoo.Built:
    torch.manual_seed(0)
    build, images = (zoo.GROUPS["torchvision"] | zoo.GROUPS["ultralytics"])[name], zoo.images
    with mock.patch.object(zoo, "images", lambda c, h, w: images(c, size or h, size or w)):
        return build()


def samples(toolchain: str, names: Sequence[str]) -> Iterator[Outcome]:
    """The operators' samples, and the cases that a toolchain is known to get wrong."""
    for name in names or [*SAMPLES, *CASES]:
        if name in CASES:
            model, draw = CASES[name]()
            yield judge(name, toolchain, model, draw(), draw())
        else:
            sample = Sample(SAMPLES[name])
            yield judge(name, toolchain, sample, sample.inputs(0), sample.inputs(1))


def programs(toolchain: str, count: int, first_seed: int) -> Iterator[Outcome]:
    """Every other pair of programs is exported without the passes."""
    for seed in itertools.count(first_seed):
        if not count:
            return
        program, optimize = Program(seed), seed % 8 < 4
        example, other = program.inputs(), program.inputs()
        case = f"seed {seed}, optimize={optimize}\n{program}"
        if is_stable(program, other, toolchain):
            count -= 1
            yield judge(case, toolchain, program, example, other, optimize=optimize)
        else:
            yield Outcome(case, "ill-conditioned")


@torch.no_grad()
def is_stable(program: Program, inputs: tuple[Tensor, ...], toolchain: str) -> bool:
    """Whether PyTorch agrees with itself under noise of the size of the toolchain's rounding."""
    exact, tolerance = program(*inputs), runtimes.RUNTIMES[toolchain].tolerance
    noisy = [program(*inputs, noise=_ROUNDING.get(toolchain, 3e-7)) for _ in range(4)]
    pairs = [pair for other in noisy for pair in zip(other, exact, strict=True)]
    return all(relative_error(a.numpy(), b.numpy()) < tolerance / 5 for a, b in pairs)


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("toolchains", nargs="+", choices=TOOLCHAINS)
    parser.add_argument("--models", nargs="*", metavar="PART")
    parser.add_argument("--size", type=int, help="the side of the models' input images")
    parser.add_argument("--samples", nargs="*", metavar="OPERATOR")
    parser.add_argument("--programs", type=int, metavar="COUNT")
    parser.add_argument("--first-seed", type=int, default=0)
    options = parser.parse_args()
    if options.models is options.samples is options.programs is None:
        options.models, options.samples, options.programs = [], [], 1000
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    torch.set_num_threads(1)
    failed = False
    for toolchain in options.toolchains:
        runtimes.install_runtime(toolchain, show_progress=sys.stderr.isatty())
        parts = {
            "models": models(toolchain, options.models, options.size),
            "samples": samples(toolchain, options.samples),
            "programs": programs(toolchain, options.programs, options.first_seed),
        }
        for part, outcomes in parts.items():
            if getattr(options, part) is not None:
                failed |= show(toolchain, part, outcomes)
    return int(failed)


def show(toolchain: str, part: str, outcomes: Iterator[Outcome]) -> bool:
    """Print the outcomes, and tell whether any is a failure. A model must not be refused."""
    failures = {"WRONG", "refused"} if part == "models" else {"WRONG"}
    if part != "models":
        runtimes.RUNTIMES[toolchain].cpu_seconds = _STUCK
    counts: Counter[str] = Counter()
    for case, verdict, detail in outcomes:
        counts[verdict] += 1
        if verdict in failures or part == "models":
            print(f"{toolchain} {verdict}: {case}: {detail}", flush=True)
    print(f"{toolchain} {part}:", ", ".join(f"{n} {v}" for v, n in counts.items()), flush=True)
    return not failures.isdisjoint(counts)


if __name__ == "__main__":
    raise SystemExit(main())
