"""Values of very different ranges never share a tensor on an INT8 chip."""

import runpy

import pytest
import torch
import torch.nn.functional as F
from torch import nn

import pytorch_to_caffe as p2c
from pytorch_to_caffe.diagnostics import Code
from tests.support import Net, layer_types, refusal

CHIPS = ["dpu", "nnie", "rknn", "sophgo"]
IMAGES = torch.rand(6, 3, 64, 64, generator=torch.Generator().manual_seed(0))
CELLS = torch.arange(256.0).reshape(16, 16)


def detector(decode):
    """``decode`` takes the model, and two feature maps of four channels."""

    def forward(m, x):
        features = m.body(x)
        return decode(m, m.boxes(features), m.scores(features))

    torch.manual_seed(0)
    body = nn.Sequential(nn.Conv2d(3, 32, 3, 2, 1), nn.ReLU(), nn.Conv2d(32, 32, 3, 2, 1))
    heads = {name: nn.Conv2d(32, 4, 1) for name in ("boxes", "scores")}
    return Net(forward, body=body, last=nn.Conv2d(8, 64, 3), **heads).eval()


def written_in_place(m, b, c):
    y = torch.cat([b, c], 1).sigmoid()
    y[:, :4] = y[:, :4] * 640
    return y


GAINS = torch.tensor([640.0] * 4 + [1.0] * 4)[:, None, None]
SEEN_IN_THE_OPS = {
    "cat": lambda m, b, c: torch.cat([(b + CELLS) * 2.5, c.sigmoid()], 1).flatten(2),
    "stack": lambda m, b, c: torch.stack([b.exp() * 90, c.softmax(1)], 2).flatten(1, 2),
    "in place": written_in_place,
    "gains": lambda m, b, c: torch.cat([b, c], 1).sigmoid() * GAINS,
}


def without_a_sigmoid(m, b, c):
    return torch.cat([b * 100 + 300, c], 1)


def with_8_bit_transfers(deployment, folder, x):
    """Run the saved folder, and round what enters or leaves a net to 256 levels."""
    deployment.save(folder)
    saved = p2c.SavedDeployment(folder)
    exact = saved.forward("builtin")

    def rounded(blobs):
        steps = {name: abs(blob).max() / 127 for name, blob in blobs.items()}
        return {name: (blob / steps[name]).round() * steps[name] for name, blob in blobs.items()}

    host = runpy.run_path(str(folder / "host.py"))
    return torch.as_tensor(host["run"](lambda n, b: rounded(exact(n, rounded(b))), x.numpy())[0])


def assert_keeps_small_values(model, folder, **options):
    deployment = p2c.deploy(model, IMAGES[:1], **options)
    got, wanted = with_8_bit_transfers(deployment, folder, IMAGES[1:2]), model(IMAGES[1:2])
    scores = wanted.abs().flatten(2).amax(2) <= 1
    assert scores.any() and (got - wanted)[scores].abs().max() < 0.02


@pytest.mark.parametrize("target", CHIPS)
@pytest.mark.parametrize("name", SEEN_IN_THE_OPS)
def test_the_host_joins_boxes_and_scores(name, target, tmp_path):
    assert_keeps_small_values(detector(SEEN_IN_THE_OPS[name]), tmp_path / "out", target=target)


@pytest.mark.parametrize("target", CHIPS)
def test_calibration_data_shows_other_joins(target, tmp_path):
    model, options = detector(without_a_sigmoid), {"target": target, "calibration": IMAGES}
    assert_keeps_small_values(model, tmp_path / "out", **options)
    with pytest.raises(p2c.ExportError, match="very different ranges"):
        p2c.export(model, IMAGES[:1], **options).save(None, None)


@pytest.mark.parametrize("target", ["nnie", "rknn", "sophgo"])
def test_one_net_is_refused_with_ways_out(target):
    model = detector(lambda m, b, c: torch.cat([b * 640, c.sigmoid()], 1))
    (blocker,) = refusal(model, IMAGES[:1], target=target).blockers
    assert (blocker.code, blocker.origin.call) == (Code.ARITHMETIC, "torch.cat")
    assert "deploy" in blocker.remedy and "['boxes', 'scores']" in blocker.remedy
    p2c.export(model, IMAGES[:1], target=target, stop_at=["boxes", "scores"])


def test_a_float_target_joins_them():
    model = detector(SEEN_IN_THE_OPS["cat"])
    for target in "caffe", p2c.targets.declare("half", base="caffe", arithmetic="float16"):
        assert "Concat" in layer_types(p2c.export(model, IMAGES[:1], target=target))


def test_an_inner_join_is_refused_if_its_small_part_matters():
    model = detector(lambda m, b, c: m.last(torch.cat([b * 5000, c], 1)))
    p2c.export(model, IMAGES[:1], target="dpu", calibration=IMAGES)
    with torch.no_grad():
        model.last.weight[:, :4] /= 5000
    with pytest.raises(p2c.ExportError, match="very different ranges"):
        p2c.export(model, IMAGES[:1], target="dpu", calibration=IMAGES).save(None, None)


@pytest.mark.parametrize("calibration", [None, IMAGES])
@pytest.mark.parametrize(
    "decode",
    [
        lambda m, b, c: m.last(torch.cat([b * 30, c.sigmoid()], 1)),
        lambda m, b, c: torch.cat([b, c.sigmoid()], 1),
        lambda m, b, c: torch.cat([F.relu6(b), c * 0], 1),
        lambda m, b, c: torch.cat([b / (b.abs() + 0.001), c.sigmoid()], 1),
    ],
)
def test_an_ordinary_join_stays_on_the_chip(decode, calibration):
    result = p2c.export(detector(decode), IMAGES[:1], target="rknn", calibration=calibration)
    assert "Concat" in layer_types(result)
