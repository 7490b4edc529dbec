"""The measures of a simulation, against counts that are made here from its outputs."""

import itertools
import json
import math

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torchvision.ops import batched_nms, box_convert, box_iou

import pytorch_to_caffe as p2c
from tests.support import Net

COARSE = torch.rand(12, 3, 4, 6, generator=torch.Generator().manual_seed(0))
DATA = F.interpolate(COARSE, (8, 12), mode="bilinear")


@torch.no_grad()
def ending_in(end, classes=12):
    """Its classes compete, and lie so close that INT8 mixes some up."""
    torch.manual_seed(0)
    body = nn.Sequential(nn.Conv2d(3, 8, 3, padding=1), nn.ReLU(), nn.Conv2d(8, classes, 1))
    body[2].weight.mul_(10)
    body[2].bias.sub_(body(DATA).mean((0, 2, 3)))
    return Net(lambda m, x: end(m.body(x)), body=body).requires_grad_(False)


def simulated(model, rows=1, make=p2c.deploy, **options):
    """Give the measures by name, and the first output in INT8 and in float."""
    result = make(model, DATA[:rows], target="dpu", calibration=DATA, tune_int8=False, **options)
    simulation = result.simulate_int8(samples=DATA)
    wanted = model(DATA)
    got = simulation.run(DATA)[0].reshape(wanted.shape)
    return {x.name: x for x in simulation.agreement}, got, wanted, simulation


def share(same):
    return pytest.approx(same.float().mean().item())


@pytest.mark.parametrize("rows", [1, 5])
@pytest.mark.parametrize(
    ("end", "labels", "name"),
    [
        (lambda y: y.mean((2, 3)), lambda y: y.argmax(1), "Top-1"),
        (lambda y: y, lambda y: y.argmax(1), "Per-pixel"),
        (lambda y: y.permute(0, 2, 3, 1).softmax(3), lambda y: y.argmax(3), "Per-pixel"),
        (lambda y: y.argmax(1), lambda y: y, "Per-pixel"),
        (lambda y: (y > 0).float(), lambda y: y, "Per-pixel"),
        (lambda y: y.mean(2), lambda y: y.argmax(1), "Per-position"),
        (lambda y: y.mean(2).transpose(1, 2), lambda y: y.argmax(2), "Per-position"),
    ],
)
def test_classes_are_found_on_any_axis_and_the_guess_is_told(end, labels, name, rows):
    measures, got, wanted, simulation = simulated(ending_in(end), rows)
    found = measures[f"{name} agreement"]
    assert found.value == share(labels(got) == labels(wanted))
    assert found.decides and found.samples == 12 and found.low < found.value <= found.high
    assert "As a guess" in str(simulation)


def test_a_blank_map_of_values_is_not_taken_for_labels():
    measures, _, wanted, _ = simulated(ending_in(lambda y: (y - 1.2).relu(), 1))
    assert list(measures) == ["Signal to noise"]
    model = ending_in(lambda y: (y - 99).relu(), 1)
    assert list(simulated(model)[0]) == ["Signal to noise"] and wanted.min() == 0


def test_small_scores_beside_large_boxes_show():
    torch.manual_seed(0)
    parts = {"boxes": nn.Conv2d(3, 4, 1), "scores": nn.Conv2d(3, 2, 1)}
    model = Net(lambda m, x: torch.cat([m.boxes(x) * 100 + 300, m.scores(x)], 1), **parts)
    measures, got, wanted, simulation = simulated(model.requires_grad_(False), make=p2c.export)
    (scores,) = (x for name, x in measures.items() if "[:, 4:6, :, :]" in name)
    snr = 20 * math.log10(wanted[:, 4:].norm() / (got - wanted)[:, 4:].norm())
    assert scores.value == pytest.approx(snr, abs=0.01)
    assert snr < 10 < 30 < measures["Signal to noise"].value
    assert simulation.verdict.status == "ruined" and simulation.verdict.measure == scores


def test_parts_that_are_written_in_place_show():
    def end(y):
        y = y.sigmoid().flatten(2).transpose(1, 2).contiguous()
        y[..., :4] = y[..., :4] * 300
        return y

    assert any("[:, :, 4:12]" in name for name in simulated(ending_in(end))[0])


def test_a_segmenter_s_classes_count_alike():
    measures, got, wanted, _ = simulated(ending_in(lambda y: y), task="segment")
    a, b = got.argmax(1), wanted.argmax(1)
    present = torch.cat([a, b]).unique()
    ious = torch.stack([((a == c) & (b == c)).sum() / ((a == c) | (b == c)).sum() for c in present])
    assert measures["Mean IoU"].value == share(ious) and ious.mean() < 1
    assert measures["Mean IoU"].decides and not measures["Per-pixel agreement"].decides


def test_a_line_of_text_must_be_equal_as_a_whole():
    def read(y):
        return [[n for n, _ in itertools.groupby(row) if n] for row in y.argmax(1).tolist()]

    measures, got, wanted, _ = simulated(ending_in(lambda y: y.mean(2)), task="text")
    same = torch.tensor([a == b for a, b in zip(read(got), read(wanted), strict=True)])
    assert measures["Equal strings"].value == share(same) and not same.all()


def test_vectors_agree_by_their_cosine():
    measures, got, wanted, _ = simulated(ending_in(lambda y: y.mean((2, 3))), task="embed")
    assert measures["Cosine"].value == share(F.cosine_similarity(got, wanted))


def test_detections_are_counted_on_both_sides():
    def end(y):
        rows = (y * 3).flatten(2).transpose(1, 2).sigmoid()
        return torch.cat([rows[..., :2] * 99, rows[..., 2:4] * 9 + 2, rows[..., 4:]], 2)

    def found(rows, least):
        scores, classes = (rows[:, 5:] * rows[:, 4:5]).max(1)
        boxes = box_convert(rows[:, :4], "cxcywh", "xyxy")
        best = batched_nms(boxes, scores, classes, 0.45)
        best = best[scores[best] > least]
        return boxes[best], classes[best]

    def confirmed(one, other):
        (boxes, classes), (others, theirs) = found(one, 0.4), found(other, 0.25)
        return ((box_iou(boxes, others) > 0.5) & (classes[:, None] == theirs)).any(1)

    measures, got, wanted, _ = simulated(ending_in(end, 7), task="detect:layout=yolov5")
    kept, ours = (torch.cat(list(map(confirmed, *x))) for x in ((wanted, got), (got, wanted)))
    measure = measures["Detections kept"]
    assert measure.value == share(torch.cat([kept, ours])) and 0 < measure.value < 1
    assert measure.counts == {"kept": kept.sum(), "lost": (~kept).sum(), "extra": (~ours).sum()}


def test_a_task_of_one_s_own_needs_one_method():
    class Brightest(p2c.tasks.Task):
        def results(self, outputs):
            return outputs[0].argmax()

    measures, got, wanted, _ = simulated(ending_in(lambda y: y), task=Brightest())
    same = got.flatten(1).argmax(1) == wanted.flatten(1).argmax(1)
    assert measures["Equal results"].value == share(same)


def test_the_worst_samples_are_named_and_can_be_shown():
    _, got, wanted, simulation = simulated(ending_in(lambda y: y), rows=5, task="segment")
    first, second = simulation.worst_samples(2)
    number = first.row.number
    assert first.row == simulation.worst[0] and first.row.agreement <= second.row.agreement
    assert first.inputs[0].equal(DATA[number : number + 1])
    assert (first.in_int8 == got[number].argmax(0).numpy()).all()
    assert (first.in_float == wanted[number].argmax(0).numpy()).all()
    assert json.loads(json.dumps(simulation.to_dict()))["worst_samples"][0]["number"] == number
