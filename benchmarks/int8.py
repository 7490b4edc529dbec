"""What INT8 costs trained models, what tuning wins back, and what tuning costs. Linux only.

python -m benchmarks.int8 CALIBRATION TEST resnet18.a1_in1k tf_efficientnet_lite0=weights.pth

The figures of docs/int8.md come from here. Each row is measured in a fresh process on one thread.
"""

from __future__ import annotations

import argparse
import os
import runpy
import time
from typing import TYPE_CHECKING, Any

from .measure import in_fresh_process, memory_mib, print_table

if TYPE_CHECKING:
    from torch import Tensor, nn

    from pytorch_to_caffe import Preprocess


def classifier(spec: str) -> tuple[nn.Module, Preprocess]:
    import timm

    from pytorch_to_caffe import Preprocess

    name, _, path = spec.partition("=")
    model = timm.create_model(name, pretrained=not path, checkpoint_path=path or None)
    config: Any = model.pretrained_cfg
    size = config["input_size"][-1]
    preprocess = Preprocess(1 / 255, config["mean"], config["std"], resize=size * 8 // 7, crop=size)
    return model.eval(), preprocess


def detector(spec: str, size: int) -> tuple[nn.Module, Preprocess]:
    from pytorch_to_caffe import Preprocess

    path, _, function = spec.rpartition(":")
    return runpy.run_path(path)[function]().eval(), Preprocess(1 / 255, letterbox=size)


def detections_kept(first: Tensor, second: Tensor) -> tuple[int, int]:
    """Count the detections over 0.4, on either side, that the other side has over 0.25."""
    from torchvision.ops import batched_nms, box_convert, box_iou

    def found(rows: Tensor, least: float) -> tuple[Tensor, Tensor]:
        scores, classes = (rows[:, 5:] * rows[:, 4:5]).max(1)
        sure = scores > least
        boxes = box_convert(rows[sure, :4], "cxcywh", "xyxy")
        best = batched_nms(boxes, scores[sure], classes[sure], 0.45)
        return boxes[best], classes[sure][best]

    kept = total = 0
    for one, other in ((first, second), (second, first)):
        (boxes, classes), (others, their_classes) = found(one, 0.4), found(other, 0.25)
        same = (box_iou(boxes, others) > 0.5) & (classes[:, None] == their_classes)
        kept, total = kept + int(same.any(1).sum()), total + len(boxes)
    return kept, total


def measure(spec: str, flags: argparse.Namespace, tune: bool) -> list[str]:
    import torch

    import pytorch_to_caffe as p2c
    from pytorch_to_caffe.data.loading import load_example, load_samples

    torch.set_grad_enabled(False)
    detects = spec in flags.detector
    model, preprocess = detector(spec, flags.size) if detects else classifier(spec)
    calibration, test = (p2c.Photographs(x, preprocess) for x in (flags.calibration, flags.test))
    example = load_example(flags.calibration, preprocess)
    images = load_samples(calibration, [example])

    one_pass = 0.0
    model(example)
    for (x,) in images:  # reading them is not counted here, though it is in tuning
        start = time.process_time()
        model(x)
        one_pass += time.process_time() - start

    options: dict[str, Any] = {"target": flags.target, "calibration": calibration}
    options["substitute"] = [f"smooth_as_relus:{flags.terms}"] * detects
    start = time.process_time()
    result = (p2c.deploy if detects else p2c.export)(model, example, tune_int8=tune, **options)
    cost = [f"{(time.process_time() - start) / one_pass:.1f}", f"{memory_mib('VmHWM') / 1024:.1f}"]

    counts = []

    def detections(got: list[Tensor], wanted: list[Tensor]) -> float:
        counts.append(detections_kept(got[0][0], wanted[0][0]))
        return 0

    measures = result.simulate_int8(samples=test, metric=detections if detects else None).agreement
    share = sum(k for k, _ in counts) / sum(n for _, n in counts) if detects else measures[0].value
    snr = next(measure.value for measure in measures if measure.unit == "dB")
    name = spec.rpartition(":")[2] if detects else spec.partition("=")[0]
    return [
        name,
        str(len(images)),
        "yes" if tune else "no",
        f"{share:.1%}",
        f"{snr:.1f}",
        *cost,
    ]


def main() -> None:
    os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", MKL_NUM_THREADS="1")
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("calibration", help="a folder of images")
    add("test", help="a folder of other images")
    add("models", nargs="*", metavar="NAME[=WEIGHTS]", help="a classifier, by its name in timm")
    add(
        "--detector",
        action="append",
        default=[],
        metavar="FILE:FUNCTION",
        help="makes a model that returns (N, boxes, 5 + classes), as YOLOv5 does",
    )
    add("--size", type=int, default=320, help="of a detector's input")
    add("--terms", type=int, default=3, help="ReLUs for each of a detector's activations")
    add("--target", default="dpu")
    add("--tuned-only", action="store_true")
    flags = parser.parse_args()
    header = ["Model", "Images", "Tuned", "Agreement", "dB", "Float passes", "Peak GiB"]
    rows = (
        in_fresh_process(measure, spec, flags, tune)
        for spec in [*flags.models, *flags.detector]
        for tune in ([True] if flags.tuned_only else [False, True])
    )
    print_table(f"INT8 on {flags.target}", header, rows)


if __name__ == "__main__":
    main()
