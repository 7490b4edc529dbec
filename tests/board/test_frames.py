"""A frame becomes what ``Photographs`` makes of the same image, within one grey level."""

import cv2
import numpy as np
import pytest
import torch
from PIL import Image

import pytorch_to_caffe as p2c
from pytorch_to_caffe.data.loading import load_samples
from tests.support import as_module

from .support import make, results

SHAPE = 1, 3, 24, 32
FITS = {
    "cover": (SHAPE, {}),
    "crop": (SHAPE, {"resize": 40, "crop": (24, 32), "interpolation": "bicubic"}),
    "stretch": (SHAPE, {"resize": (24, 32), "interpolation": "lanczos", "model_order": "BGR"}),
    "letterbox": (SHAPE, {"letterbox": True, "fill": 7, "interpolation": "nearest"}),
    "enlarged": ((1, 3, 150, 210), {"letterbox": True, "bgr": True}),
    "video": ((1, 3, 320, 320), {"resize": (320, 320)}),
    "channels_last": ((1, 24, 32, 3), {}),
    "grey": ((1, 1, 24, 32), {}),
}


def as_frames(rgb):
    """Give each format's bytes, and the image that they stand for. OpenCV converts."""
    height, width, _ = rgb.shape
    luma, chroma = np.split(cv2.cvtColor(rgb, cv2.COLOR_RGB2YUV_I420).ravel(), [height * width])
    pairs = chroma.reshape(2, -1).T
    nv12 = np.append(luma, pairs).reshape(-1, width)
    decoded = cv2.cvtColor(nv12, cv2.COLOR_YUV2RGB_NV12)
    return {
        "rgb": (rgb, rgb),
        "bgr": (rgb[..., ::-1], rgb),
        "grey": (rgb[..., 1], rgb[..., 1]),
        "nv12": (nv12, decoded),
        "nv21": (np.append(luma, pairs[:, ::-1]), decoded),
    }


@pytest.mark.parametrize("fit", FITS)
def test_each_format_and_fit(fit, images, tmp_path):
    shape, settings = FITS[fit]
    preprocess, example = p2c.Preprocess(**settings), 255 * torch.rand(shape)
    model = as_module(lambda x: x.flip(0) + 0.5).eval()
    p2c.deploy(model, example, preprocess=preprocess).save(folder := tmp_path / "out")
    app = make(folder, "pc")
    loud = np.random.default_rng(0).choice(np.uint8([0, 255]), (50, 70, 3))
    frames = [*(np.asarray(Image.open(path)) for path in images[1:3]), loud]
    frames += loud[:2, :2], loud[:24, :38]
    if fit == "video":
        frames = [cv2.resize(frames[0], (1920, 1080)), np.tile(loud, (14, 10, 1))]
    for rgb in frames:
        for name, (frame, image) in as_frames(np.ascontiguousarray(rgb)).items():
            Image.fromarray(image).save(path := tmp_path / "image.png")
            ((wanted,),) = load_samples(p2c.Photographs(path, preprocess), [example])
            size = f"{name}:{rgb.shape[1]}x{rgb.shape[0]}"
            (line,) = results(app, "--raw", size, given=frame.tobytes())
            got = np.reshape(*line["outputs"].values(), shape) - 0.5
            assert np.abs(got - wanted.numpy()).max() <= 1.001, size
