"""A state that is fed back: its calibration, its closed loop and its host's code."""

import runpy

import numpy as np
import pytest
import torch
from PIL import Image
from torch import nn

import pytorch_to_caffe as p2c
from pytorch_to_caffe.cli import main
from tests.targets.test_dpu_xmodel import decibels_of
from tests.xmodel_reader import forward_of


class Background(nn.Module):
    """A slow mean. In 8 bits its small updates would be rounded away."""

    def __init__(self):
        super().__init__()
        self.features, self.head = nn.Conv2d(3, 8, 3, padding=1), nn.Conv2d(8, 2, 3, padding=1)

    def forward(self, x, h):
        h = 0.99 * h + 0.01 * self.features(x).relu()
        return {"y": self.head(h), "h_next": h}


class Recurrent(Background):
    """Its state is computed anew in each frame, and settles far above that of the first."""

    def __init__(self):
        super().__init__()
        self.memory = nn.Conv2d(8, 8, 1, bias=False)
        self.memory.weight.data = 0.9 * torch.eye(8).roll(1, 0)[..., None, None]

    def forward(self, x, h):
        h = (self.features(x) + self.memory(h)).relu()
        return {"y": self.head(h), "h_next": h}


EXAMPLE = torch.rand(1, 3, 8, 8), torch.zeros(1, 8, 8, 8)


def video(frames):
    return (torch.rand(1, 3, 8, 8) + 0.05 * torch.randn(frames, 3, 8, 8)).clamp(0, 1)


def deployed(model, target="dpu", state=None):
    options = {"state": state or {"h": "h_next"}, "calibration": [video(20) for _ in range(6)]}
    return p2c.deploy(model.eval().requires_grad_(False), EXAMPLE, target=target, **options)


def closed_loop(step, frames):
    h, found = EXAMPLE[1], []
    for x in frames:
        y, h = step(x[None], h)
        found.append(y)
    return torch.cat(found)


@pytest.mark.parametrize("target", ["dpu", "nnie"])
@pytest.mark.parametrize("kind", [Background, Recurrent])
def test_the_figure_is_that_of_the_closed_loop(kind, target):
    deployment, frames = deployed(model := kind(), target), video(200)
    simulation = deployment.simulate_int8(samples=[frames])
    got = closed_loop(simulation.run, frames)
    wanted = closed_loop(lambda *inputs: model(*inputs).values(), frames)
    decibels = decibels_of(got, wanted)
    assert decibels > 20
    figure = next(each.value for each in simulation.agreement if each.unit == "dB")
    assert figure == pytest.approx(decibels, abs=0.1)


def test_only_a_state_that_would_drift_stays_on_the_host():
    assert "drift" in str(deployed(Background())) and "drift" not in str(deployed(Recurrent()))


@pytest.mark.parametrize("kind", [Background, Recurrent])
def test_a_stream_in_host_py_keeps_and_resets_its_state(kind, tmp_path):
    deployment, frames = deployed(kind()), video(5)
    deployment.save(tmp_path)
    stream = runpy.run_path(str(tmp_path / "host.py"))["Stream"](forward_of(tmp_path))
    wanted = closed_loop(deployment.simulate_int8().run, frames)
    for _ in range(2):
        got = np.concatenate([stream.run(x[None].numpy())[0] for x in frames])
        np.testing.assert_allclose(got, wanted, atol=1e-5)
        stream.reset()


def test_the_command_takes_folders_of_frames(tmp_path, capsys):
    for clip in "abc":
        (tmp_path / "clips" / clip).mkdir(parents=True)
        for number, frame in enumerate(video(12).permute(0, 2, 3, 1) * 255):
            Image.fromarray(frame.byte().numpy()).save(tmp_path / f"clips/{clip}/{number}.png")
    torch.save(Recurrent().state_dict(), weights := tmp_path / "weights.pth")
    out, clips = str(tmp_path / "out"), str(tmp_path / "clips")
    words = ["deploy", f"{__name__}:Recurrent", "-w", str(weights), "-t", "dpu", "-o", out]
    words += ["-i", "1x3x8x8", "-i", "1x8x8x8", "--scale", "1/255", "--state", "h=h_next"]
    assert main([*words, "--calibration", clips]) == 0, capsys.readouterr()
    assert p2c.SavedDeployment(out).manifest["state"] == {"h": "h_next"}
    assert main(["simulate", out, "--samples", clips]) == 0 and main(["verify", out]) == 0


@pytest.mark.parametrize(
    ("state", "cause"),
    [
        ({"hidden": "h_next"}, "no input of its own. Give one of x, h"),
        ({"h": "next"}, "no output of its own. Give one of y, h_next"),
        ({"h": "y"}, r"h has the shape \(1, 8, 8, 8\), and y the shape"),
        ("h", "as in h=h_next"),
    ],
)
def test_a_state_that_does_not_fit_is_refused(state, cause):
    with pytest.raises(p2c.ExportError, match=cause):
        deployed(Background(), state=state)


def test_a_state_that_is_not_declared_gets_a_warning():
    samples = [(x[None], torch.rand(1, 8, 8, 8)) for x in video(12)]
    deployment = p2c.deploy(Background().eval(), EXAMPLE, target="dpu", calibration=samples)
    assert any("h_next is fed back" in line for line in deployment.simulate_int8().warnings)
    assert not any("fed back" in line for line in deployed(Background()).simulate_int8().warnings)
