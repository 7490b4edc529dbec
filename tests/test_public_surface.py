"""The released names, arguments and flags that the docs show are still there.

fixtures/released_surface.json lists them. ``name=`` has a default, and ``*name`` is keyword-only.
"""

import inspect
import json
import pkgutil
import re
from pathlib import Path

import pytest

from pytorch_to_caffe.cli import main

SURFACE = json.loads((Path(__file__).parent / "fixtures" / "released_surface.json").read_text())


def test_released_names_and_arguments():
    assert [path for path, call in SURFACE["names"].items() if not still_works(path, call)] == []


def still_works(path, call):
    try:
        found = pkgutil.resolve_name(path)
    except AttributeError:  # a field with no default is only an annotation of its class
        owner, _, name = path.rpartition(".")
        classes = pkgutil.resolve_name(owner).__mro__ if ":" in owner else ()
        return any(name in inspect.get_annotations(cls) for cls in classes)
    if call is None:
        return True
    words, signature = call.split(), inspect.signature(found)
    positional = [word.strip("=") for word in words if not word.startswith("*")]
    try:
        signature.bind(**{word.strip("*="): 0 for word in words})
        signature.bind(**{word.strip("*"): 0 for word in words if not word.endswith("=")})
    except TypeError:
        return False
    return list(signature.parameters)[: len(positional)] == positional


def test_a_missing_argument_would_be_noticed():
    assert still_works("pytorch_to_caffe:export", "model args *target=")
    assert not still_works("pytorch_to_caffe:export", "args model")
    assert not still_works("pytorch_to_caffe:export", "model args *absent=")
    assert not still_works("pytorch_to_caffe:Export.absent", None)


@pytest.mark.parametrize("command", SURFACE["flags"])
def test_released_flags(command, capsys):
    with pytest.raises(SystemExit):
        main([command, "--help"])
    offered = set(re.findall(r"(?<![\w-])--?[a-z][a-z-]*", capsys.readouterr().out))
    assert set(SURFACE["flags"][command].split()) <= offered
