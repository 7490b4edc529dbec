"""Image files as people have them, and how they become the model's input."""

import os
import struct
import sys

import cv2
import numpy as np
import pytest
import torch
from PIL import Image
from torchvision import transforms

from pytorch_to_caffe import ExportError, Preprocess, export
from pytorch_to_caffe.data.errors import DataError
from pytorch_to_caffe.data.loading import load_example, load_samples
from pytorch_to_caffe.data.photographs import Photographs

RAW = Preprocess()
MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


def noise(height=6, width=8):
    return np.random.default_rng(0).integers(0, 256, (height, width, 3), dtype=np.uint8)


def saved(path, image=None, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    image = noise() if image is None else image
    (Image.fromarray(image) if isinstance(image, np.ndarray) else image).save(path, **options)
    return path


def load(data, preprocess=RAW, shape=(1, 3, 6, 8), dtype=torch.float32):
    return load_samples(data, [torch.zeros(shape, dtype=dtype)], preprocess)


def seen(*arguments, **options):
    """The first sample, with its channels last."""
    return load(*arguments, **options)[0][0][0].permute(1, 2, 0).numpy()


GREY = noise()[..., 0]
GREY_AS_COLOUR = np.dstack([GREY] * 3)


def palette():
    image = Image.new("P", (8, 6))
    image.putdata(range(48))
    image.putpalette(noise().tobytes())
    return image


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("name", "image", "options", "expected"),
    [
        ("upper case.PNG", noise(), {}, noise()),
        ("a.bmp", noise(), {}, noise()),
        ("a.webp", noise(), {"lossless": True}, noise()),
        ("png named.jpg", noise(), {"format": "PNG"}, noise()),
        ("no ending", noise(), {"format": "PNG"}, noise()),
        ("grey.png", GREY, {}, GREY_AS_COLOUR),
        ("bits.png", GREY > 127, {}, (GREY_AS_COLOUR > 127) * 255),
        ("rgba.png", np.dstack([noise(), GREY]), {}, noise()),
        ("grey alpha.png", np.dstack([GREY, ~GREY]), {}, GREY_AS_COLOUR),
        ("palette.png", palette(), {"transparency": bytes(range(48))}, noise()),
        ("palette.gif", palette(), {}, noise()),
        ("cmyk.tif", Image.fromarray(noise()).convert("CMYK"), {}, noise()),
        ("deep.png", GREY.astype(np.uint16) * 257, {}, GREY_AS_COLOUR),
        ("deep.pgm", GREY.astype(np.int32) * 257, {}, GREY_AS_COLOUR),
        ("deep.tif", (GREY.astype(np.uint16) * 257).astype(">u2"), {}, GREY_AS_COLOUR),
    ],
)
def test_every_kind_of_image(name, image, options, expected, tmp_path):
    assert np.array_equal(seen(saved(tmp_path / name, image, **options)), expected)


def test_a_portrait_from_a_phone(tmp_path):
    upright = np.zeros((16, 8, 3), np.uint8)
    upright[:8] = 255
    exif = Image.Exif()
    exif[0x0112], exif[0x010F] = 6, "Maker"
    exif.get_ifd(0x8769)[0x9003] = "2020:01:01 00:00:00"
    path = saved(tmp_path / "IMG_1.JPG", np.rot90(upright), exif=exif)
    assert np.allclose(seen(path, shape=(1, 3, 16, 8)), upright, atol=2)


def test_cmyk_jpeg_is_not_inverted(tmp_path):
    orange = Image.new("RGB", (8, 6), (250, 120, 10)).convert("CMYK")
    assert np.allclose(seen(saved(tmp_path / "a.jpg", orange)), (250, 120, 10), atol=3)


@pytest.mark.parametrize("name", ["a.png", "a.tif"])
@pytest.mark.parametrize(("orientation", "turns"), [(1, 0), (3, 2), (6, 1), (8, 3)])
def test_exif_orientation(name, orientation, turns, tmp_path):
    exif = Image.Exif()
    exif[0x0112] = orientation
    assert np.array_equal(
        seen(saved(tmp_path / name, np.rot90(noise(), turns), exif=exif)), noise()
    )


def test_odd_exif_tags_do_not_matter(tmp_path):
    """Cameras write tags with wrong types, here a resolution as text. Pillow cannot write those."""
    tags = struct.pack("<HHII", 0x0112, 3, 1, 6) + struct.pack("<HHI4s", 0x011A, 2, 4, b"odd")
    exif = b"Exif\0\0II*\0" + struct.pack("<IH", 8, 2) + tags + bytes(4)
    assert np.array_equal(seen(saved(tmp_path / "a.png", np.rot90(noise()), exif=exif)), noise())


@pytest.mark.parametrize("original", [(37, 53), (53, 37), (21, 20), (9, 30)])
@pytest.mark.parametrize(
    ("geometry", "steps"),
    [
        ({"resize": 20, "crop": 16}, [transforms.Resize(20), transforms.CenterCrop(16)]),
        ({"resize": 19}, [transforms.Resize(19), transforms.CenterCrop(16)]),
        ({"resize": (16, 16)}, [transforms.Resize((16, 16))]),
        (
            {"resize": [18, 25], "crop": 16},
            [transforms.Resize((18, 25)), transforms.CenterCrop(16)],
        ),
        ({"crop": 16}, [transforms.CenterCrop(16)]),
        (
            {"resize": 16, "interpolation": "bicubic"},
            [transforms.Resize(16, Image.Resampling.BICUBIC), transforms.CenterCrop(16)],
        ),
    ],
)
def test_resize_and_crop_are_those_of_torchvision(original, geometry, steps, tmp_path):
    path = saved(tmp_path / "a.png", noise(*original))
    ((ours,),) = load(path, Preprocess(1 / 255, MEAN, STD, **geometry), (1, 3, 16, 16))
    theirs = transforms.Compose([*steps, transforms.ToTensor(), transforms.Normalize(MEAN, STD)])
    torch.testing.assert_close(ours[0], theirs(Image.fromarray(noise(*original))))


def test_by_default_an_image_covers_the_input(tmp_path):
    assert np.array_equal(seen(saved(tmp_path / "a.png", noise(6, 12))), noise(6, 12)[:, 2:10])
    assert (seen(saved(tmp_path / "b.png", np.full((1, 3), 9, np.uint8))) == 9).all()


@pytest.mark.parametrize("box", [True, (6, 8)])
def test_letterbox(box, tmp_path):
    expected = np.full((6, 8, 3), 114)
    expected[1:4] = 200
    path = saved(tmp_path / "a.png", np.full((30, 80), 200, np.uint8))
    assert np.array_equal(seen(path, Preprocess(letterbox=box)), expected)


def test_grey_and_channels_last_and_integer_inputs(tmp_path):
    path = saved(tmp_path / "a.png")
    luma = noise() @ (0.299, 0.587, 0.114)
    assert np.allclose(seen(path, shape=(1, 1, 6, 8))[..., 0], luma, atol=0.51)
    assert np.array_equal(load(path, shape=(1, 6, 8, 3))[0][0][0], noise())
    assert np.array_equal(seen(path, None, dtype=torch.uint8), noise())


@pytest.mark.parametrize("bgr", [False, True])
@pytest.mark.parametrize("order", ["RGB", "BGR"])
def test_the_chip_is_fed_the_pixels_that_the_model_sees(order, bgr, tmp_path):
    preprocess = Preprocess(1 / 255, MEAN, STD, bgr, model_order=order)
    samples = load(saved(tmp_path / "a.png"), preprocess)
    colours = noise() if order == "RGB" else noise()[..., ::-1]
    assert np.allclose(samples[0][0][0].permute(1, 2, 0), (colours / 255 - MEAN) / STD, atol=1e-6)
    assert samples.pixels(0).dtype == torch.uint8
    assert np.allclose(preprocess.pixels_for(samples[0][0])[0], samples.pixels(0), atol=1e-3)
    (tmp_path / "b.png").write_bytes(samples.png(0))
    assert np.array_equal(seen(tmp_path / "b.png"), noise())


def test_doubtful_ranges(tmp_path, caplog):
    path = saved(tmp_path / "a.png")
    assert np.allclose(seen(path, None), noise() / 255)
    assert "values from 0 to 1" in caplog.text
    assert "0 to 255" in load(path, Preprocess(letterbox=True)).warnings[0]
    assert not load_samples(path, [torch.full((1, 3, 6, 8), 200.0)], RAW).warnings
    assert not load(path, Preprocess(1 / 255)).warnings
    assert not load(path, Preprocess(mean=(104, 117, 123))).warnings
    with pytest.raises(DataError, match="scale to 1/255"):
        load(path, Preprocess(mean=MEAN, std=STD))


def test_images_may_bring_their_own_preprocessing(tmp_path):
    own = Photographs(saved(tmp_path / "a.png"), Preprocess(2))
    assert np.array_equal(seen(own, Preprocess(3)), noise() * 2.0)


def test_a_folder_as_people_have_it(tmp_path):
    folder = tmp_path / "my photos [1]"
    names = ["B.JPG", "a b.jpeg", "cats/aé.png", "cats/young/1.png", "d.jpg/x.png", "z.Tiff"]
    for name in reversed(names):
        saved(folder / name)
    for stray in [
        "._B.JPG",
        "Thumbs.db",
        "labels.txt",
        ".git/a.png",
        "__MACOSX/a.jpg",
        "m.jpg.xml",
    ]:
        (folder / stray).parent.mkdir(exist_ok=True)
        (folder / stray).write_text("no image")
    (folder / "cats/loop").symlink_to(folder)
    assert load(str(folder)).paths == [folder / name for name in names]
    assert load(folder.glob("[Baz]*")).paths == [folder / names[at] for at in (0, 1, 5)]
    assert load([folder / "z.Tiff", str(folder / "d.jpg")]).paths == [
        folder / names[at] for at in (5, 4)
    ]


def test_a_list_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    a, b = saved(tmp_path / "set/in side/a 1.png"), saved(tmp_path / "b.png")
    lines = ["# chosen", "in side/a 1.png", "", f'"{b}"', "in side\\a 1.png 7 ", "b.png\tcat a.png"]
    listing = tmp_path / "set/LIST.TXT"
    listing.write_bytes("\r\n".join(lines).encode("utf-8-sig"))
    assert [path.resolve() for path in load(listing).paths] == [a, b, a, b]
    listing.write_text("b.png\ngone.png\n")
    with pytest.raises(DataError, match=r"Line 2 of .*LIST.TXT names 'gone.png'"):
        load(listing)
    listing.write_text("b.png", encoding="utf-16")
    assert [path.resolve() for path in load(listing).paths] == [b]
    listing.write_text("größe.png", encoding="cp1252")
    with pytest.raises(DataError, match="line 1 is not UTF-8"):
        load(listing)


def test_bad_files_are_named_together_before_any_work(tmp_path):
    saved(tmp_path / "good.png")
    saved(tmp_path / "postscript.png", format="EPS")
    (tmp_path / "empty.jpg").touch()
    (tmp_path / "link.jpg").symlink_to("gone")
    os.mkfifo(tmp_path / "pipe.jpg")
    with pytest.raises(DataError, match=r"(?s)empty.jpg.*link.jpg.*pipe.jpg.*postscript.png"):
        load(tmp_path)


@pytest.mark.parametrize("name", ["cut.jpg", "cut.png"])
def test_a_truncated_image_is_named_when_it_is_read(name, tmp_path):
    saved(tmp_path / "a.png")
    path = saved(tmp_path / name, noise(64, 64))
    path.write_bytes(path.read_bytes()[:-500])
    samples = load(tmp_path)
    assert samples[0][0].shape == (1, 3, 6, 8)
    with pytest.raises(DataError, match=f"{name}.*truncated"):
        list(samples)


@pytest.mark.parametrize(
    ("image", "message"),
    [(GREY.astype(np.float32), "range is unknown"), (np.zeros((1, 60_000), np.uint8), "too many")],
)
def test_images_that_cannot_be_used(image, message, tmp_path):
    with pytest.raises(DataError, match=f"a.tif.*{message}"):
        seen(saved(tmp_path / "a.tif", image), shape=(1, 3, 64, 64))


def test_nothing_to_read(tmp_path):
    (tmp_path / "notes.md").touch()
    for data, message in [(tmp_path, "no images"), (tmp_path / "x", "No such"), ("", "empty")]:
        with pytest.raises(DataError, match=message):
            load(data)


@pytest.mark.parametrize(
    ("preprocess", "shape", "message"),
    [
        (RAW, (1, 40), "list of tensors"),
        (RAW, (1, 4, 6, 8), "1 or 3 channels"),
        (Preprocess(resize=(8, 6)), (1, 3, 6, 8), "8x6, and the model takes 6x8"),
        (Preprocess(resize=7), (1, 3, 6, 8), "would not cover"),
        (Preprocess(1 / 255, MEAN), (1, 1, 6, 8), "3 means"),
    ],
)
def test_inputs_that_images_do_not_suit(preprocess, shape, message, tmp_path):
    with pytest.raises(ExportError, match=message):
        load(saved(tmp_path / "a.png"), preprocess, shape)


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"resize": 0}, "resize must be"),
        ({"crop": (1, 2, 3)}, "crop must be"),
        ({"crop": "24"}, "crop must be"),
        ({"letterbox": 0.5}, "letterbox must be"),
        ({"letterbox": True, "crop": 4}, "cannot go with crop"),
        ({"resize": 4, "crop": 5}, "larger than"),
        ({"fill": 256}, "grey level"),
        ({"interpolation": "linear"}, "bilinear"),
        ({"model_order": "YUV"}, "RGB, BGR"),
    ],
)
def test_bad_fields(fields, message):
    with pytest.raises(ExportError, match=message):
        Preprocess(**fields)


def test_an_image_as_the_example(tmp_path):
    path = saved(tmp_path / "a.png")
    assert np.array_equal(load_example(path, RAW)[0].permute(1, 2, 0), noise())
    assert load_example(tmp_path, Preprocess(resize=4)).shape == (1, 3, 4, 4)
    assert load_example(path, Preprocess(letterbox=(2, 5))).shape == (1, 3, 2, 5)
    assert load_example(path, shape=(2, 1, 4, 5)).shape == (2, 1, 4, 5)


@pytest.mark.parametrize("bgr", [False, True])
def test_a_net_fed_the_pixels_computes_what_the_model_does(bgr, tmp_path):
    preprocess = Preprocess(1 / 255, MEAN, STD, bgr, resize=7, crop=5)
    model = torch.nn.Conv2d(3, 2, 3, padding=1).eval()
    result = export(model, torch.randn(1, 3, 5, 5), preprocess=preprocess)
    result.save(tmp_path / "net.prototxt", tmp_path / "net.caffemodel")
    samples = load(saved(tmp_path / "a.png"), preprocess, (1, 3, 5, 5))
    (tmp_path / "fed.png").write_bytes(samples.png(0))
    net = cv2.dnn.readNetFromCaffe(str(tmp_path / "net.prototxt"), str(tmp_path / "net.caffemodel"))
    net.setInput(cv2.dnn.blobFromImage(cv2.imread(str(tmp_path / "fed.png")), swapRB=not bgr))
    assert np.allclose(net.forward(), model(*samples[0]).detach(), atol=1e-4)


def test_without_pillow(tmp_path, monkeypatch):
    path = saved(tmp_path / "a.png")
    monkeypatch.setitem(sys.modules, "PIL.Image", None)
    assert len(load([torch.zeros(1, 3, 6, 8)])) == 1
    with pytest.raises(DataError, match=r"pytorch_to_caffe\[images\]"):
        load(path)
