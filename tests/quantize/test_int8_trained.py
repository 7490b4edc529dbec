"""Tuning on trained weights and images, which show what random ones hide."""

import skimage.data
import timm
import torch

import pytorch_to_caffe as p2c
from tests.quantize.test_int8 import figures

SIDE = 64


def crops(*images):
    """Nine parts of each, as the model sees them."""
    mean, std = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[..., None, None]
    for image in images:
        pixels = torch.tensor(image).permute(2, 0, 1)[None] / 255
        small = torch.nn.functional.interpolate(pixels, 3 * SIDE, mode="area")
        for band in ((small - mean) / std).split(SIDE, 2):
            yield from band.split(SIDE, 3)


def test_tuning_halves_the_noise_of_a_trained_resnet():
    model = timm.create_model("resnet18.a1_in1k", pretrained=True).eval()
    calibration = list(crops(skimage.data.astronaut(), skimage.data.coffee()))
    others = list(crops(skimage.data.chelsea()))

    def snr(tune):  # the last stage's wide layers would take most of the time
        options = {"calibration": calibration, "tune_int8": tune, "stop_at": ["layer3"]}
        result = p2c.export(model, calibration[0], target="dpu", **options)
        return figures(result.simulate_int8(samples=others))["Signal to noise"]

    assert snr(True) > snr(False) + 6
