"""Exports real models and judges the saved files in a real runtime.

python -m sweeps.models --write        # everything, into docs/models.md
python -m sweeps.models opencv/ resnet # the cases whose names hold one of these
python -m sweeps.models --timm levit_256
"""

from __future__ import annotations

import argparse
import logging
import warnings
from collections import Counter
from collections.abc import Callable, Iterator
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

import torch
from torch import nn

import pytorch_to_caffe as p2c

from . import zoo
from .caffe_files import error_of, loaded_back

PAGE = Path(__file__).parents[1] / "docs" / "models.md"
_ON_CHIPS = (
    *("resnet18", "resnet50", "squeezenet1_1", "googlenet", "densenet121"),
    *("mobilenet_v2", "mnasnet0_5"),
)


class Case(NamedTuple):
    target: str
    group: str
    name: str
    build: Callable[[], zoo.Built]

    def __str__(self) -> str:
        return f"{self.target}/{self.group}/{self.name}"


class Row(NamedTuple):
    outcome: str  # right, refused or WRONG
    detail: str


def cases() -> Iterator[Case]:
    def pick(target: str, group: str, *names: str) -> Iterator[Case]:
        for name in names or zoo.GROUPS[group]:
            yield Case(target, group, name, zoo.GROUPS[group][name])

    for group in ("torchvision", "ultralytics", "smp", "crnn", "pretrained", "timm"):
        yield from pick("caffe", group)
    yield from pick("opencv", "torchvision", *zoo.CLASSIC, *zoo.MODERN)
    yield from pick("opencv", "ultralytics", "yolov8n")
    for target, yolos in [("dpu", "leaky"), ("nnie", "ultralytics")]:
        yield from pick(target, "torchvision", *_ON_CHIPS)
        yield from pick(target, "smp", "Unet")
        yield from pick(target, yolos, "yolov5n", "yolov8n")


def last_convolutions(yolo: nn.Module) -> list[str]:
    """The ends of the head's branches. What follows them is decoding."""
    plain = [path for path, module in yolo.named_modules() if type(module) is nn.Conv2d]
    return [path for path in plain if not path.endswith(".conv")]


def judges(result: p2c.Export) -> list[str]:
    """For a chip: the built-in runner, and each real runtime that knows the net's layers."""
    if result.target in ("caffe", "opencv"):
        return [result.target]
    types = {layer.type for layer in result.net.layer}
    beyond_caffe = types & {"ReLU6", "Permute", "DeephiResize", "GSTiling"}
    if not beyond_caffe:
        return ["builtin", "caffe"]
    return ["builtin", "opencv"] if beyond_caffe <= {"ReLU6", "Permute"} else ["builtin"]


def judge(case: Case) -> Row:
    torch.manual_seed(0)
    model, draw = case.build()
    up_to_head = case.target in ("dpu", "nnie") and case.name.startswith("yolo")
    try:
        stop_at = last_convolutions(model) if up_to_head else []
        result = p2c.export(model, draw(1), target=case.target, stop_at=stop_at)
    except p2c.ExportError as error:
        return Row("refused", " | | | | " + "; ".join({b.reason: 0 for b in error.blockers}))
    samples = [draw(1)] if result.fixed_batch else [draw(1), draw(3)]
    try:
        checks = [
            result.verify(runtime, samples=samples, layers=False) for runtime in judges(result)
        ]
    except p2c.VerificationError as error:
        return Row("WRONG", f" | | | | {error}".replace("\n", " "))
    pairs = zip(loaded_back(result, samples[0]), result.run(*samples[0]), strict=True)
    if not all(error_of(x.numpy(), y.numpy()) < checks[0].tolerance for x, y in pairs):
        return Row("WRONG", " | | | | load_caffe gives other values")
    on_cpu = sum(len(segment.reasons) for segment in result.segments)
    notes = [f"{on_cpu} on the CPU"] * bool(result.segments)
    notes += ["an output barely responds"] * any("barely" in w for w in checks[0].warnings)
    cells = [
        f"{max(check.error for check in checks):.0e}",
        ", ".join(check.runtime for check in checks),
        str(len(result.net.layer)),
        "fixed" if result.fixed_batch else "any",
        "; ".join(notes),
    ]
    return Row("right", " | ".join(cells))


def page(rows: dict[Case, Row]) -> str:
    packages = (
        "torch",
        "torchvision",
        "timm",
        "ultralytics",
        "transformers",
        "opencv-python-headless",
    )
    lines = ["", "Versions: " + ", ".join(f"{name} {version(name)}" for name in packages) + ".", ""]
    lines += ["| Target | Models | Right | Refused | Wrong |", "|---|---|--:|--:|--:|"]
    counts = Counter((case.target, case.group, row.outcome) for case, row in rows.items())
    for group in dict.fromkeys(case[:2] for case in rows):
        totals = [str(counts[(*group, outcome)]) for outcome in ("right", "refused", "WRONG")]
        lines.append(f"| {' | '.join([*group, *totals])} |")
    for target in dict.fromkeys(case.target for case in rows):
        lines += ["", f"### `{target}`", ""]
        lines += ["| Model | Outcome | Error | Run in | Layers | Batch | Note |", "|---" * 7 + "|"]
        for case, row in rows.items():
            if case.target == target:
                lines.append(f"| {case.group}/{case.name} | {row.outcome} | {row.detail} |")
    return "\n".join(lines) + "\n"


def write_section(sweep: str, text: str) -> None:
    """Replace what the page has between one sweep's two marks."""
    start, end = f"<!-- Generated by sweeps.{sweep}. -->\n", "<!-- End of generated text. -->\n"
    before, _, rest = PAGE.read_text().partition(start)
    PAGE.write_text(f"{before}{start}\n{text.strip()}\n\n{end}{rest.partition(end)[2]}")


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("only", nargs="*", help="parts of TARGET/GROUP/NAME")
    parser.add_argument("--timm", nargs="+", default=[], help="other timm models to try instead")
    parser.add_argument("--write", action="store_true", help="put the result into docs/models.md")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    others = zoo.named(zoo.timm_model, *options.timm)
    chosen = [Case("caffe", "timm", *item) for item in others.items()] or list(cases())
    rows = {}
    for case in chosen:
        if any(part in str(case) for part in options.only or [""]):
            rows[case] = judge(case)
            print(case, *rows[case], flush=True)
    if options.write:
        write_section("models", page(rows))
    return int(any(row.outcome == "WRONG" for row in rows.values()))


if __name__ == "__main__":
    raise SystemExit(main())
