"""The package imports each name on first use, so any of them may be the first."""

import subprocess
import sys

import pytest

import pytorch_to_caffe as p2c

EACH_FIRST = """
import importlib, sys, pytorch_to_caffe
assert "torch" not in sys.modules
for name in sys.argv[1:]:
    for loaded in [module for module in sys.modules if module.startswith("pytorch_to_caffe")]:
        del sys.modules[loaded]
    getattr(importlib.import_module("pytorch_to_caffe"), name)
"""


def test_any_name_may_be_used_first():
    names = ["primitives", "Verification", "Rp", "Photographs", "deploy"]
    subprocess.run([sys.executable, "-c", EACH_FIRST, *names], check=True)


def test_names_are_listed_and_others_are_absent():
    assert set(p2c.__all__) <= set(dir(p2c))
    with pytest.raises(AttributeError, match="no attribute 'absent'"):
        p2c.absent  # noqa: B018
