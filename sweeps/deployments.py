"""Deploys real models or random programs on both chips, and judges the saved folder.

python -m sweeps.deployments --write          # every model, into docs/models.md
python -m sweeps.deployments dpu/ yolo        # the cases whose names hold one of these
python -m sweeps.deployments --timm regnetz_005
python -m sweeps.deployments --programs 300 --first-seed 40000  # those of docs/figures.md
"""

from __future__ import annotations

import argparse
import logging
import tempfile
import warnings
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_leaves

import pytorch_to_caffe as p2c
from pytorch_to_caffe.diagnostics import Code
from pytorch_to_caffe.verify import relative_error
from pytorch_to_caffe.verify.compiled_host import CompiledHost
from pytorch_to_caffe.verify.hosts import host_file

from . import zoo
from .fuzz import expect
from .host_c import WARNINGS
from .models import write_section
from .programs import Program

CHIPS = ("dpu", "nnie")
TOLERANCE = 1e-3
MODELS = {
    **zoo.named(zoo.yolo, "yolov5n", "yolov8n", "yolo11n"),
    **zoo.named(zoo.detector, "ssdlite320_mobilenet_v3_large"),
    **zoo.named(zoo.torchvision_model, "mobilenet_v3_small", "mobilenet_v3_large"),
    **zoo.named(zoo.torchvision_model, "efficientnet_b0", "regnet_y_400mf", "convnext_tiny"),
    **zoo.named(zoo.torchvision_model, "lraspp_mobilenet_v3_large", "deeplabv3_mobilenet_v3_large"),
    **zoo.named(zoo.timm_model, "ghostnet_100", "mobilevit_xxs"),
    **zoo.GROUPS["edge"],
    **{f"crnn_{kind}": build for kind, build in zoo.GROUPS["crnn"].items()},
}
_HEAD = "| Model | Target | Outcome | Nets | MACs | On chip | In the files | host.py | C |"


class Result(NamedTuple):
    outcome: str  # right, refused or WRONG
    detail: str
    deployment: p2c.Deployment | None = None


@torch.no_grad()
def judge(
    model: nn.Module, example: tuple[Tensor, ...], other: tuple[Tensor, ...], target: str
) -> Result:
    """Run the folder's ``host.py`` and its C on another input, with the nets from their files."""
    try:
        deployment = p2c.deploy(model, example, target=target)
    except p2c.ExportError as error:
        is_fault = any(blocker.code is Code.INTERNAL for blocker in error.blockers)
        return Result("WRONG" if is_fault or _exports(model, example) else "refused", str(error))
    expected = [y.float().numpy() for y in tree_leaves(model(*other)) if torch.is_tensor(y)]
    with tempfile.TemporaryDirectory() as folder:
        deployment.save(folder)
        saved, inputs = p2c.SavedDeployment(folder), [x.numpy() for x in other]
        forward = saved.forward()
        in_c = CompiledHost(Path(folder), [*WARNINGS, "-O1"]).run(forward, *inputs)
        runs = [host_file(Path(folder, "host.py"))(forward, inputs), in_c]
    errors = [
        max(relative_error(*pair) for pair in zip(got, expected, strict=True)) for got in runs
    ]
    detail = " | ".join(f"{error:.0e}" for error in errors)
    return Result("right" if max(errors) <= TOLERANCE else "WRONG", detail, deployment)


def _exports(model: nn.Module, example: tuple[Tensor, ...]) -> bool:
    """Tell whether stock Caffe takes the model. Then no deployment may refuse it."""
    try:
        return bool(p2c.export(model, example))
    except p2c.ExportError:
        return False


def model_rows(models: dict[str, Callable[[], zoo.Built]], only: list[str]) -> Iterator[list[str]]:
    for name, build in models.items():
        targets = [t for t in CHIPS if any(part in f"{t}/{name}" for part in only or [""])]
        if targets:
            torch.manual_seed(0)
            model, draw = build()
        for target in targets:
            outcome, detail, found = judge(model, draw(1), draw(1), target)
            if found is None:
                yield [name, target, outcome, " ".join(detail.split())]
                continue
            millions = sum(step.macs for step in found.steps) / 1e6
            on_chip = sum(net._graph.macs for net in found.nets) / 1e6
            figures = [str(len(found.nets)), f"{millions:,.1f}", f"{found.chip_share:.1%}"]
            yield [name, target, outcome, *figures, f"{on_chip:,.1f}", detail]


def program_outcomes(first_seed: int, count: int, harsh: bool = False) -> Counter[tuple[str, str]]:
    counts: Counter[tuple[str, str]] = Counter()
    seed = first_seed
    while counts.total() < count * len(CHIPS):
        program = Program(seed, harsh)
        example, other = program.inputs(), program.inputs()
        for target in CHIPS if expect(program, other) else ():
            try:
                outcome, detail, _ = judge(program, example, other, target)
            except Exception as error:
                outcome, detail = "WRONG", repr(error)
            counts[target, outcome] += 1
            if outcome == "WRONG":
                print(f"seed {seed}, {target}: {detail}\n{program}\n", flush=True)
        seed += 1
    return counts


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("only", nargs="*", help="parts of TARGET/NAME")
    parser.add_argument("--timm", nargs="+", default=[], help="other timm models to try instead")
    parser.add_argument("--programs", type=int, help="run this many random programs instead")
    parser.add_argument("--harsh", action="store_true", help="draw the harsher programs")
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--write", action="store_true", help="put the models into docs/models.md")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    torch.set_num_threads(1)
    if options.programs:
        counts = program_outcomes(options.first_seed, options.programs, options.harsh)
        for (target, outcome), count in sorted(counts.items()):
            print(f"{target:7}{outcome:9}{count}")
        return int(any(outcome == "WRONG" for _, outcome in counts))
    rows = []
    for row in model_rows(zoo.named(zoo.timm_model, *options.timm) or MODELS, options.only):
        rows.append(row)
        print(*row, flush=True)
    if options.write:
        lines = [_HEAD, "|---|---|---|" + "--:|" * 6, *(f"| {' | '.join(row)} |" for row in rows)]
        write_section("deployments", "\n".join(lines) + "\n")
    return int(any(row[2] == "WRONG" for row in rows))


if __name__ == "__main__":
    raise SystemExit(main())
