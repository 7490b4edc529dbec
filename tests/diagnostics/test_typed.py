"""Plain data becomes a typed object, or the error names the place and the cause."""

from dataclasses import dataclass

import pytest

from pytorch_to_caffe import ExportError
from pytorch_to_caffe.diagnostics.typed import load_typed
from pytorch_to_caffe.targets import Dpu, Nnie, find_target


@dataclass
class Port:
    shape: tuple[int, ...]


@dataclass
class Layer:
    name: str
    ports: list[Port]


def test_nested_data_gets_its_types():
    data = {"name": "fc", "ports": [{"shape": [1, 2], "later": 0}]}
    assert load_typed(Layer, data, "It", extra="ignore") == Layer("fc", [Port((1, 2))])


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        ({"name": "fc", "ports": [], "port": 1}, "Unknown key 'port'. Did you mean 'ports'?"),
        ({"name": "fc", "ports": [], "x": 1}, "Unknown key 'x'. Choose one of: name, ports."),
        ({"name": "fc", "ports": [{}]}, "The key 'ports[0].shape' is missing."),
        ({"name": 3, "ports": []}, "name is 3: should be a valid string."),
        ([], "It is []: should be a dictionary"),
    ],
)
def test_wrong_data_is_explained(data, cause):
    with pytest.raises(ExportError) as caught:
        load_typed(Layer, data, "layer.json")
    assert str(caught.value).startswith(f"layer.json is wrong. {cause}")


def test_the_settings_of_a_target():
    assert find_target("dpu: arch = B512,") == Dpu(arch="B512")
    assert find_target("nnie:high_precision=fc") == Nnie(high_precision=["fc"])
    wrong = {"dpu:arc=B512": "Did you mean 'arch'", "dpu:B512": "NAME=VALUE", "dpu:_build=1": "key"}
    for text, cause in wrong.items():
        with pytest.raises(ExportError, match=cause):
            find_target(text)
