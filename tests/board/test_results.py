"""``app`` and ``host.py`` give the results that the saved ``.xmodel`` files lead to."""

import numpy as np
import pytest
import torch
import torchvision
from PIL import Image
from torch import nn

import pytorch_to_caffe as p2c
from pytorch_to_caffe.tasks import Classify, Detect, Embed, Segment, Text
from tests.support import Net
from tests.xmodel_reader import forward_of

from .support import (
    NEW_DPU,
    assert_same,
    at_size,
    deployed,
    gated,
    host_of,
    make,
    pixels_of,
    results,
    run,
)

CELLS = torch.stack(torch.meshgrid(torch.arange(8.0), torch.arange(6.0), indexing="xy"), 2)


def yolov5(x):
    y = (4 * x).flatten(2).mT.sigmoid()
    centres = (y[..., :2] * 2 - 0.5 + CELLS.reshape(-1, 2)) * 4
    return torch.cat([centres, (y[..., 2:4] * 2) ** 2 * 9, y[..., 4:]], 2)


def yolov8(x):
    sides, scores = (4 * x).flatten(2).split([4, 3], 1)
    near, far = (3 * sides.sigmoid()).chunk(2, 1)
    near, far = CELLS.reshape(-1, 2).T - near, CELLS.reshape(-1, 2).T + far
    return torch.cat([torch.cat([(near + far) / 2, far - near], 1) * 4, scores.sigmoid()], 1)


def ssd(x):
    y = (4 * x).permute(0, 2, 3, 1).reshape(1, -1, 7)
    centres = (y[..., :2] * 0.1 + CELLS.reshape(-1, 2)) / torch.tensor([8.0, 6.0])
    halves = (y[..., 2:4] * 0.2).exp() / 6
    return y[..., 4:].softmax(2), torch.cat([centres - halves, centres + halves], 2)


CASES = {
    "classes": (lambda x: x.mean((2, 3)), Classify(top=3), "classes"),
    "softmax": (lambda x: x.amax((2, 3)).softmax(1), Classify(), "classes"),
    "labels": (lambda x: x, Segment(), "labels"),
    "mask": (lambda x: x[:, :1] - x.mean(), Segment(), "labels"),
    "text": (lambda x: x.amax(2), Text(-1, 'é京"\\%?', axis=1), "text"),
    "vector": (lambda x: x.flatten(1), Embed(), "vector"),
    "yolov5": (yolov5, Detect("yolov5", score=0.2), "detections"),
    "yolov8": (yolov8, Detect("yolov8", score=0.4, most=5), "detections"),
    "ssd": (ssd, Detect("boxes_scores", score=0.3), "detections"),
    "ssd_per_class": (ssd, Detect("boxes_scores", score=0.2, per_class=9), "detections"),
}


def from_xmodels(folder, path):
    host = host_of(folder)
    return host["results"](host["run"](forward_of(folder), pixels_of(path)))


@pytest.mark.parametrize("name", CASES)
def test_each_task_gives_the_same_results_everywhere(name, images, tmp_path):
    head, task, key = CASES[name]
    deployment = deployed(gated(head), images, folder := tmp_path / "out", task=task)
    frames, simulation = at_size(images, tmp_path / "frames"), deployment.simulate_int8()
    lines = results(app := make(folder, "pc"), *frames)
    assert len({str(line) for line in lines}) > 1
    for line, frame in zip(lines, frames, strict=True):
        wanted = deployment.task.results(simulation.run(pixels_of(frame)))
        assert_same(np.array(from_xmodels(folder, frame)).tolist(), wanted)
        for found in wanted if key == "detections" else ():  # app keeps a box inside its frame
            found["box"] = np.clip(found["box"], 0, [32, 24, 32, 24]).tolist()
        assert_same(line[key], wanted)
    assert run(app, "--self-test")[0] == 0


def test_boxes_are_in_the_frames_own_pixels(images, tmp_path):
    letterbox = p2c.Preprocess(1 / 255, letterbox=True, interpolation="nearest")
    options = {"preprocess": letterbox, "task": Detect("yolov5", score=0.2), "target": NEW_DPU}
    deployed(gated(yolov5), images, folder := tmp_path / "out", **options)
    small = Image.open(images[0]).resize((32, 12))
    small.resize((320, 120), Image.Resampling.NEAREST).save(tmp_path / "wide.ppm")
    boxed = Image.new("RGB", (32, 24), (114,) * 3)
    boxed.paste(small, (0, 6))
    boxed.save(tmp_path / "boxed.ppm")

    wanted = from_xmodels(folder, tmp_path / "boxed.ppm")
    assert wanted
    for found in wanted:
        moved = (np.array(found["box"]) - [0, 6, 0, 6]) * 10
        found["box"] = moved.clip(0, [320, 120, 320, 120]).tolist()
    assert_same(results(make(folder, "pc"), tmp_path / "wide.ppm"), [{"detections": wanted}])
    host = host_of(folder)
    outputs = host["run"](forward_of(folder), pixels_of(tmp_path / "boxed.ppm"))
    assert_same(host["results"](outputs, (120, 320)), wanted)


def test_a_batch_gives_one_line_for_each_frame(images, tmp_path):
    deployment = deployed(gated(), images, folder := tmp_path / "out", (2, 3, 24, 32), task="embed")
    frames, simulation = at_size(images[:3], tmp_path / "frames"), deployment.simulate_int8()
    for line, frame in zip(results(make(folder, "pc"), *frames), frames, strict=True):
        (outputs,) = simulation.run(pixels_of(frame).repeat(2, 0))
        assert_same(line["vector"], Embed().results([outputs[:1]]))


@pytest.mark.parametrize("target", ["caffe", "nnie", "rknn", NEW_DPU])
def test_inputs_that_are_no_images_are_read_as_floats(target, tmp_path):
    model = Net(lambda m, x, y: {"a b": m.fc(x).cumsum(1) + y}, fc=nn.Linear(9, 4)).eval()
    samples = [(torch.randn(1, 9), torch.randn(1, 4)) for _ in range(40)]
    p2c.deploy(model, samples[0], target=target, calibration=samples).save(tmp_path)
    given = b"".join(x.numpy().tobytes() for sample in samples[:2] for x in sample)
    lines = results(make(tmp_path, "pc"), given=given)
    for line, sample in zip(lines, samples[:2], strict=True):
        assert_same(*line["outputs"].values(), model(*sample)["a b"][0], 0.1)


def test_a_model_with_nms_is_told_where_to_stop():
    class Detector(nn.Module):
        def __init__(self):
            super().__init__()
            self.body = gated(yolov5)

        def forward(self, x):
            (rows,) = self.body(x)
            return rows[torchvision.ops.nms(rows[:, :4], rows[:, 4], 0.5)]

    model, x = Detector().eval(), torch.rand(1, 3, 24, 32)
    with pytest.raises(p2c.ExportError) as caught:
        p2c.deploy(model, x, target="dpu")
    assert "stop_at=['body']" in str(caught.value)
    assert "task='detect:layout=yolov5'" in str(caught.value)
    assert p2c.deploy(model, x, target="dpu", stop_at=["body"], task="detect:layout=yolov5").nets
