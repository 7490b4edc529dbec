"""The prototxt and the images with which Xilinx's quantizer calibrates."""

from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from torch import nn

import pytorch_to_caffe as p2c
from caffe_proto import read_prototxt

IMAGENET = {"scale": 1 / 255, "mean": (0.485, 0.456, 0.406), "std": (0.229, 0.224, 0.225)}
RGB = np.random.default_rng(0).integers(0, 256, (3, 3, 6, 8), dtype=np.uint8)


@pytest.fixture(autouse=True)
def image_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("my photos").mkdir()
    for name, planes in zip(["a b.png", "b.PNG", "c.bmp"], RGB, strict=True):
        Image.fromarray(np.dstack(planes)).save(Path("my photos", name))


def export(channels=3, **options):
    x = torch.rand(1, channels, 6, 8)
    return p2c.export(nn.Conv2d(channels, 2, 3), x, target="dpu", **options)


def fed_by(prototxt):
    """What the ImageData layer gives, read as Caffe reads it."""
    layer = read_prototxt(prototxt).layer[0]
    source, transform = layer.image_data_param, layer.transform_param
    names = Path(source.source).read_text().split()[::2]
    images = [np.atleast_3d(Image.open(source.root_folder + name)) for name in names]
    pixels = np.stack(images)[..., ::-1].transpose(0, 3, 1, 2)
    return (pixels - np.reshape(transform.mean_value, (-1, 1, 1))) * transform.scale


def by_channel(values):
    return np.reshape(values, (3, 1, 1))


def test_the_data_layer_has_a_twin_for_tests():
    export().save_calibration("c.prototxt", "list.txt")
    train, test, conv = read_prototxt("c.prototxt").layer
    assert [[rule.phase for rule in layer.include] for layer in (train, test, conv)] == [
        [0],
        [1],
        [],
    ]
    assert train.image_data_param == test.image_data_param and train.top == test.top


@pytest.mark.parametrize(
    ("options", "expected"),
    [({}, RGB), ({"bgr": True}, RGB[:, ::-1]), ({"model_order": "BGR"}, RGB[:, ::-1])],
)
def test_a_net_that_normalises_gets_the_pixels_in_its_own_order(options, expected):
    Path("out put").mkdir()
    result = export(preprocess=p2c.Preprocess(**IMAGENET, **options))
    result.save_calibration("out put/c.prototxt", "my photos")
    np.testing.assert_array_equal(fed_by("out put/c.prototxt"), expected)


def test_mean_and_scale_reach_an_rgb_model_as_rgb():
    export().save_calibration("c.prototxt", "my photos", mean=[104, 117, 123], scale=0.017)
    expected = (RGB - by_channel([123, 117, 104])) * 0.017
    np.testing.assert_allclose(fed_by("c.prototxt"), expected, atol=1e-5)


def test_what_one_scale_cannot_say_is_in_the_images():
    export().save_calibration(
        "c.prototxt", p2c.Photographs("my photos", p2c.Preprocess(**IMAGENET))
    )
    expected = (RGB / 255 - by_channel(IMAGENET["mean"])) / by_channel(IMAGENET["std"])
    np.testing.assert_allclose(fed_by("c.prototxt"), expected, atol=0.51 / 255 / 0.224)


@pytest.mark.parametrize("channels", [1, 3])
def test_tensors_become_images(channels):
    batches = [torch.rand(2, channels, 6, 8) * 10 - 3, torch.rand(1, channels, 6, 8)]
    export(channels).save_calibration("c.prototxt", batches)
    np.testing.assert_allclose(fed_by("c.prototxt"), torch.cat(batches), atol=0.51 * 10 / 255)


def test_saving_again_does_not_read_its_own_images():
    for _ in range(2):
        export().save_calibration("my photos/c.prototxt", "my photos")
    assert len(fed_by("my photos/c.prototxt")) == 3
    with pytest.raises(p2c.ExportError, match="would replace the input"):
        export().save_calibration("my photos/c.prototxt", "my photos/c.pictures")


def test_the_users_own_images_among_the_copies_are_never_deleted():
    export().save_calibration("c.prototxt", "my photos")
    originals = Path("my photos").rename("c.pictures/originals")
    before = {path: path.read_bytes() for path in originals.iterdir()}
    Path("c.pictures/00002.png").write_bytes(b"painted over")
    export().save_calibration("c.prototxt", "c.pictures/originals/c.bmp")
    assert before == {path: path.read_bytes() for path in originals.iterdir()}
    assert Path("c.pictures/00002.png.1.bak").read_bytes() == b"painted over"
    assert [path.name for path in Path("c.pictures").glob("*.png")] == ["00000.png"]


def test_images_that_were_saved_without_checksums_are_set_aside():
    export().save_calibration("c.prototxt", "my photos")
    Path("c.pictures/.checksums.json").unlink()
    export().save_calibration("c.prototxt", ["my photos/a b.png", "my photos/c.bmp"])
    backups = sorted(path.name for path in Path("c.pictures").glob("*.bak"))
    assert backups == ["00001.png.1.bak", "00002.png.1.bak", "list.txt.1.bak"]
    assert len(fed_by("c.prototxt")) == 2


def test_the_prototxt_never_replaces_its_input():
    Path("list.txt").write_text("b.PNG 0\n")
    for source in ("list.txt", "my photos/b.PNG"):
        with pytest.raises(p2c.SaveError, match="would replace the input"):
            export().save_calibration(source, source, root_folder="my photos")


def test_a_failure_changes_nothing():
    export().save_calibration("c.prototxt", "my photos")
    whole = Path("my photos/c.bmp").read_bytes()
    Path("my photos/d.bmp").write_bytes(whole[:-40])
    Path("d.pictures").mkdir()
    Path("d.pictures/list.txt").write_text("mine.png 0\n")
    before = {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}
    with pytest.raises(p2c.ExportError, match=r"d\.bmp"):
        export().save_calibration("c.prototxt", "my photos", scale=0.5)
    with pytest.raises(p2c.ExportError, match="is in the way"):
        export().save_calibration("d.prototxt", "my photos/c.bmp")
    with pytest.raises(p2c.SaveError):
        export().save_calibration("absent/c.prototxt", "my photos/c.bmp")
    with pytest.raises(p2c.ExportError, match="Give no mean"):
        export(preprocess=p2c.Preprocess(0.5)).save_calibration("c.prototxt", "my photos", scale=2)
    assert before == {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        (b"b.PNG 0\nc.bmp\n", "cannot read line 2"),
        (b"b.PNG 0\n\na b.png 0\n", "cannot read line 3"),
        (b"b.PNG cat\n", "cannot read line 1"),
        (b"\xef\xbb\xbfb.PNG 0\n", "byte order mark"),
        (b"b.PNG 0\nlost.png 1\n", "Line 2 .*my photos/lost.png"),
        (b"\n", "lists no images"),
    ],
)
def test_a_list_that_the_quantizer_would_misread_is_refused(content, reason):
    Path("list.txt").write_bytes(content)
    with pytest.raises(p2c.ExportError, match=reason):
        export().save_calibration("c.prototxt", "list.txt", root_folder="my photos")
    assert not Path("c.prototxt").exists()


@pytest.mark.parametrize(
    ("listing", "root", "bgr", "warning"),
    [
        ("list.txt", "my photos", True, None),
        ("list.txt", "my photos", False, "as BGR"),
        ("list.txt", "/workspace", True, "No image in list.txt was found"),
        ("later.txt", "my photos", True, "was not checked"),
    ],
)
def test_doubts_about_a_list_are_warnings(listing, root, bgr, warning, caplog):
    Path("list.txt").write_bytes(b"b.PNG 0\r\nc.bmp\t-1")
    result = export(preprocess=p2c.Preprocess(bgr=bgr))
    result.save_calibration("c.prototxt", listing, root_folder=root)
    assert [warning in message for message in caplog.messages] == [True] * bool(warning)
    assert read_prototxt("c.prototxt").layer[0].image_data_param.source == listing
