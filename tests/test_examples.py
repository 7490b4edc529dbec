"""The examples run, and say what the docs say they do."""

import runpy
import sys
from pathlib import Path

import pytest

from pytorch_to_caffe.frontend.convert import extend

EXAMPLES = Path(__file__).parents[1] / "examples"
EXPECTED = {
    "converter.py": ("matches the model", []),
    "custom_layer.py": ("norm_param", []),
    "stop_at.py": ("{'boxes': (1, 4, 16, 16), 'scores': (1, 1, 16, 16)}", []),
    "dpu.py": (
        "accelerator: 50 layers",
        ["calibration.prototxt", "float.caffemodel", "float.prototxt", "names.csv"],
    ),
    "photographs_to_dpu.py": (
        'cat"}]}',
        ["cat.ppm", "classes.txt", "dpu", "images", "resnet18.pth"],
    ),
    "resnet18.py": ("cat", ["resnet18.caffemodel", "resnet18.names.json", "resnet18.prototxt"]),
}
SMALLER = {"photographs_to_dpu.py": ["128"]}


@pytest.mark.parametrize("name", sorted(path.name for path in EXAMPLES.glob("*.py")))
def test_example(name, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(extend, "_registered", {})
    monkeypatch.setattr(sys, "argv", [name, str(tmp_path), *SMALLER.get(name, [])])
    runpy.run_path(str(EXAMPLES / name), run_name="__main__")
    text, files = EXPECTED[name]
    assert text in capsys.readouterr().out
    assert sorted(path.name for path in tmp_path.iterdir()) == files
