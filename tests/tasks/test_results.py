"""What each task makes of a model's outputs, and which outputs it refuses."""

import json
import re

import numpy as np
import pytest
import torch
from torch import nn
from torchvision.ops import batched_nms, box_convert

import pytorch_to_caffe as p2c
from pytorch_to_caffe.tasks import Classify, Detect, Embed, Segment, Text, find_task
from tests.support import Net

IMAGE = torch.rand(1, 3, 8, 12, generator=torch.Generator().manual_seed(0))


def ending_in(end, channels=6):
    torch.manual_seed(0)
    return Net(lambda m, x: end(m.head(x)), head=nn.Conv2d(3, channels, 1))


def test_classes_are_listed_best_first():
    found = Classify(top=2).results([[[0.5, 2, 2, 1]]])
    assert found == [{"class": 1, "score": 2}, {"class": 2, "score": 2}]


def test_a_vector_gets_length_one():
    assert Embed().results([[[3, 4]]]) == pytest.approx([0.6, 0.8])
    assert Embed().results([[[0, 0]]]).tolist() == [0, 0]


@pytest.mark.parametrize(
    ("task", "text"),
    [
        (Text(alphabet="ab"), "aab"),
        (Text(alphabet="_ab"), "aab"),
        (Text(blank=-1, alphabet="ab"), "baba"),
        (Text(axis=2), "1 1 2"),
    ],
)
def test_text_drops_repeats_and_blanks(task, text):
    assert task.results([np.eye(3)[None, [1, 1, 0, 1, 2, 2, 0]]]) == text


@pytest.mark.parametrize("layout", ["yolov5", "yolov8", "boxes_scores"])
def test_detections_are_those_of_torchvision(layout):
    torch.manual_seed(0)
    centres, by_class, sure = torch.rand(200, 4) * 40 + 20, torch.rand(200, 3), torch.rand(200, 1)
    corners, table = box_convert(centres, "cxcywh", "xyxy"), by_class * sure
    outputs = {
        "yolov5": [torch.cat([centres, sure, by_class], 1)[None]],
        "yolov8": [torch.cat([centres, table], 1).T[None]],
        "boxes_scores": [table[None], corners[None]],
    }[layout]
    scores, classes = table.max(1)
    best = batched_nms(corners, scores, classes, 0.45)
    best = best[scores[best] > 0.25]
    found = Detect(layout).results(outputs)
    assert 10 < len(found) < (scores > 0.25).sum()
    assert [one["class"] for one in found] == classes[best].tolist()
    assert np.allclose([one["box"] for one in found], corners[best], atol=1e-4)
    assert Detect(layout, most=3).results(outputs) == found[:3]


def test_only_clear_boxes_count_as_lost_or_extra():
    def output(*scores):
        return [np.array([[[30 * n, 9, 9, 9, 1, score] for n, score in enumerate(scores)]])]

    counts = Detect("yolov5").counts(output(0.9, 0.3, 0, 0, 0.8), output(0.9, 0.9, 0.9, 0.3, 0))
    assert counts == {"Detections kept": (3, 5, {"kept": 2, "lost": 1, "extra": 1})}


def test_a_softmax_has_a_background_and_small_boxes_are_relative():
    def end(y):
        rows = y.flatten(2).transpose(1, 2)
        return rows[..., 4:].softmax(2), rows[..., :4].sigmoid()

    task = p2c.deploy(ending_in(end), IMAGE, target="dpu", task="detect:layout=boxes_scores").task
    assert (task.scores, task.boxes, task.first_class) == (0, 1, 1)
    assert (task.box_format, task.scale_x, task.scale_y) == ("xyxy", 12, 8)


@pytest.mark.parametrize(
    ("end", "channels", "labels"),
    [
        (lambda y: y, 12, lambda y: y.argmax(1)),
        (lambda y: y.permute(0, 2, 3, 1), 12, lambda y: y.argmax(3)),
        (lambda y: y.argmax(1), 12, lambda y: y),
        (lambda y: y, 1, lambda y: y > 0),
        (lambda y: y.sigmoid()[:, 0], 1, lambda y: y > 0.5),
    ],
)
def test_a_label_map_comes_from_any_form(end, channels, labels):
    model, x = ending_in(end, channels), (IMAGE - 0.5) * 8
    task, y = p2c.deploy(model, x, target="dpu", task=Segment()).task, model(x).detach()
    found = task.results([y])
    assert np.array_equal(found, labels(y).squeeze()) and found.min() < found.max()


@pytest.mark.parametrize(
    ("task", "end", "words"),
    [
        (
            "classify",
            lambda y: y,
            "class scores. For one sample, the model gives 1x6x8x12",
        ),
        ("embed", lambda y: (y.mean((2, 3)), y.amax((2, 3))), "such as with output=0"),
        ("segment:axis=0", lambda y: y, "Give axis=1 or axis=2 or axis=3"),
        ("text:alphabet=ab", lambda y: y.mean(2), "each of the 6 classes"),
        ("text:blank=6", lambda y: y.mean(2), "one of the 6 classes"),
        ("detect:layout=yolov5", lambda y: y, "1 x boxes x (5 + classes)"),
        ("detect:layout=yolov8", lambda y: y.flatten(2) * 9, "scores from 0 to 1"),
        ("detect", lambda y: y, "'layout' is missing"),
        ("detect:layout=yolov5,score=25", lambda y: y, "a number from 0 to 1"),
        ("pose", lambda y: y, "Choose one of: classify"),
    ],
)
def test_a_task_that_does_not_suit_is_refused(task, end, words):
    with pytest.raises(p2c.ExportError, match=re.escape(words)):
        p2c.export(ending_in(end), IMAGE, task=task)


def test_a_folder_keeps_its_task(tmp_path):
    task = find_task("text:blank=-1,alphabet=京ABCD")
    deployment = p2c.deploy(ending_in(lambda y: y.mean(2)), IMAGE, target="dpu", task=task)
    deployment.save(tmp_path)
    assert p2c.SavedDeployment(tmp_path).task == deployment.task == Text(5, "京ABCD-", 0, 1)
    stored = json.loads((tmp_path / "manifest.json").read_text())["task"]
    assert stored == {"name": "text", "settings": vars(deployment.task)}
