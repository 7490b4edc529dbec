"""``app`` as a command: its inputs, its errors and its self-test."""

import json
import shutil

import numpy as np
import pytest
from PIL import Image

import pytorch_to_caffe as p2c
from pytorch_to_caffe.cli import main

from .support import results, run

PIXELS = np.random.default_rng(0).integers(0, 256, (6, 8, 3), np.uint8)
DATA = PIXELS.tobytes()
PPM = b"P6\n8 6\n255\n" + DATA


@pytest.mark.parametrize(
    "form",
    [
        b"P6 8 6 255 " + DATA,
        b"P6\n# made by GIMP\n8 6\n# and a comment\n255\n" + DATA + b"\n",
        b"P3\r\n8 6\r\n255\r\n" + " ".join(map(str, DATA)).encode(),
    ],
)
def test_each_form_of_a_ppm_gives_the_same(form, classifier):
    assert results(classifier / "app", given=form) == results(classifier / "app", given=PPM)


def test_a_stream_gives_a_line_for_each_frame(classifier, images):
    app, frames = classifier / "app", [path.read_bytes() for path in images]
    lines = results(app, *images)
    assert len(lines) == len(images) and results(app, given=b"".join(frames)) == lines
    assert results(app, "--raw", "rgb:8x6", given=DATA * 3) == results(app, given=PPM) * 3


def test_a_pgm_is_a_grey_frame(classifier, tmp_path):
    grey = Image.fromarray(PIXELS[..., 0])
    grey.save(tmp_path / "a.pgm")
    grey.convert("RGB").save(tmp_path / "a.ppm")
    one, other = results(classifier / "app", tmp_path / "a.pgm", tmp_path / "a.ppm")
    assert one == other


def test_names_stay_text(classifier, tmp_path):
    names = ['"', "\\", "%s%n", "猫", "\t", "</script>", "a, b"]
    (tmp_path / "names").write_bytes("\r\n".join(names).encode("utf-8-sig"))
    (line,) = results(classifier / "app", "--names", tmp_path / "names", given=PPM)
    assert all(found["name"] == names[found["class"]] for found in line["classes"])


@pytest.mark.parametrize(
    ("arguments", "given", "cause"),
    [
        ([], PPM[:-1], "cut short: it has 143 of 144 bytes"),
        ([], b"", "holds no frame"),
        ([], b"\xff\xd8\xff\xe0 a JPEG", "no PPM or PGM"),
        ([], b"P6\n8 six\n255\n", "header of standard input is broken"),
        ([], b"P6\n99999999999999999999 6\n255\n", "header of standard input is broken"),
        ([], b"P6\n20000 20000\n255\n", "at most 16384 pixels"),
        ([], b"P5\n1 1\n65535\nab", "more than 8 bits"),
        (["--raw", "nv12:8x6"], DATA[:71], "Check the format and the size"),
        (["--raw", "nv12:7x6"], DATA, "even"),
        (["--raw", "rgb:0x6"], DATA, "0x6"),
        (["--raw", "yuyv:8x6"], DATA, "such as nv12:1920x1080"),
        (["--fast"], PPM, "--fast is no option"),
        (["missing.ppm"], b"", "Cannot read missing.ppm"),
        (["--folder", "elsewhere"], PPM, "Copy the whole folder"),
    ],
)
def test_bad_input_gets_its_cause(arguments, given, cause, classifier):
    status, printed, errors = run(classifier / "app", *arguments, given=given)
    assert status in (1, 2) and not printed
    assert errors.startswith("error: ") and cause in errors and errors.count("\n") == 1


def test_the_frames_before_a_broken_one_keep_their_results(classifier):
    status, printed, errors = run(classifier / "app", given=PPM + PPM[:20])
    assert status == 1 and "Frame 2" in errors and json.loads(printed)["classes"]


def test_the_self_tests_times_replace_the_estimate(classifier, tmp_path):
    status, printed, errors = run(classifier / "app", "--self-test")
    assert status == 0 and "passed" in errors
    (times := tmp_path / "times.csv").write_text(printed)
    assert main(["report", str(classifier), "--timings", str(times), "-o", f"{times}.json"]) == 0
    time = json.loads((tmp_path / "times.csv.json").read_text())["frame_time"]
    rows = dict(line.split(",") for line in printed.splitlines()[1:])
    assert list(rows) == [step.name for step in p2c.SavedDeployment(classifier).steps]
    assert time["is_measured"] and time["ms"] == pytest.approx(sum(map(float, rows.values())))


@pytest.mark.parametrize(("place", "net"), [(0, 0), (-400, 1)])
def test_the_self_test_names_the_first_step_that_differs(place, net, classifier, tmp_path):
    folder = shutil.copytree(classifier, tmp_path / "copy")
    weights = np.fromfile(folder / "board/pc.bin", np.uint8)
    weights[place:][:200] ^= 0x55
    weights.tofile(folder / "board/pc.bin")
    status, printed, errors = run(folder / "app", "--self-test")
    assert status == 1 and not printed
    assert f"The step {p2c.SavedDeployment(classifier).nets[net].name} differs first" in errors


@pytest.mark.parametrize("name", ["pc.bin", "self_test.bin"])
def test_a_cut_file_is_named(name, classifier, tmp_path):
    folder = shutil.copytree(classifier, tmp_path / "copy")
    (folder / "board" / name).write_bytes((folder / "board" / name).read_bytes()[:-1])
    status, _, errors = run(folder / "app", "--self-test")
    assert status == 1 and f"{name} is cut short" in errors
