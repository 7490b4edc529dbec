"""What INT8 costs trained models, what tuning wins back, and what tuning costs. Linux only.

python -m benchmarks.int8 CALIBRATION TEST resnet18.a1_in1k tf_efficientnet_lite0=weights.pth

The figures of docs/int8.md come from here. Each row is measured in a fresh process on one thread.
On dpu, the tests' own reader runs the saved .xmodel files under host.py. The agreement is counted
here, apart from the package.
"""

from __future__ import annotations

import argparse
import functools
import os
import runpy
import tempfile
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


def measure(spec: str, flags: argparse.Namespace) -> list[str]:
    import torch

    import pytorch_to_caffe as p2c
    from pytorch_to_caffe.data.loading import load_example, load_samples
    from tests.xmodel_reader import forward_of

    torch.set_grad_enabled(False)
    detects = spec in flags.detector
    model, preprocess = detector(spec, flags.size) if detects else classifier(spec)
    example = load_example(flags.calibration, preprocess)
    images, others = (
        load_samples(p2c.Photographs(folder, preprocess), [example])
        for folder in (flags.calibration, flags.test)
    )

    one_pass = 0.0
    model(example)
    for (x,) in images:  # reading them is not counted here, though it is in tuning
        start = time.process_time()
        model(x)
        one_pass += time.process_time() - start

    options: dict[str, Any] = {"target": flags.target, "substitute": flags.substitute}
    options |= {"preprocess": preprocess, "calibration": flags.calibration}
    options["task"] = "detect:layout=yolov5" if detects else "classify"
    start = time.process_time()
    result = p2c.deploy(model, example, tune_int8=not flags.untuned, **options)
    cost = [f"{(time.process_time() - start) / one_pass:.0f}", f"{memory_mib('VmHWM') / 1024:.1f}"]

    with tempfile.TemporaryDirectory() as folder:
        if result.target == "dpu":
            result.save(folder, simulation=False)
            run = functools.partial(runpy.run_path(f"{folder}/host.py")["run"], forward_of(folder))
        else:
            run = result.simulate_int8().run
    kept = total = 0
    for (x,) in others:
        got, wanted = torch.as_tensor(run(preprocess.pixels_for(x).numpy())[0][0]), model(x)[0]
        same = (
            detections_kept(got, wanted) if detects else (int(got.argmax() == wanted.argmax()), 1)
        )
        kept, total = kept + same[0], total + same[1]
    name = spec.rpartition(":")[2] if detects else spec.partition("=")[0]
    times = (f"{ms:.2f}" if ms else "" for ms in (result.frame_time.chip_ms, result.frame_time.ms))
    return [name, str(len(result.nets)), f"{kept / total:.1%}", *times, *cost]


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
    add("--substitute", action="append", default=[])
    add("--target", default="dpu:board=kv260,vitis_ai=2.0")
    add("--untuned", action="store_true")
    flags = parser.parse_args()
    header = ["Model", "Nets", "Agreement", "Chip ms", "Frame ms", "Float passes", "Peak GiB"]
    rows = (in_fresh_process(measure, spec, flags) for spec in [*flags.models, *flags.detector])
    print_table(f"INT8 on {flags.target}", header, rows)


if __name__ == "__main__":
    main()
