from pathlib import Path

import numpy as np
import pytest
import torch

from pytorch_to_caffe.cli.loading import LoadError, load_inputs
from pytorch_to_caffe.data.errors import DataError


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    "text", ["1x3x8x9", "1,3,8,9", "[1, 3, 8, 9]", "(1, 3, 8, 9)", "x=[1,3,8,9]:float32"]
)
def test_spellings(text):
    (tensor,) = load_inputs([text]).args
    assert (tensor.shape, tensor.dtype) == ((1, 3, 8, 9), torch.float32)


def test_types_and_ranges():
    texts = ["99:int64", "99:int64:5..7", "99:bool", "99:-2..-1.5", "99", "99"]
    ids, narrow, mask, floats, first, second = load_inputs(texts).args
    assert (ids.dtype, set(ids.tolist())) == (torch.int64, {0, 1})
    assert set(narrow.tolist()) == {5, 6, 7}
    assert set(mask.tolist()) == {False, True}
    assert -2 <= floats.min() < floats.max() <= -1.5
    assert not torch.equal(first, second)


def test_names_of_parameters_go_by_keyword():
    inputs = load_inputs(["mask=2", "image=3", "4"], keywords=["x", "y", "mask"])
    assert [len(tensor) for tensor in inputs.args] == [3, 4]
    assert list(inputs.kwargs) == ["mask"]
    assert inputs.blob_names == ["image", "data_2", "mask"]
    assert load_inputs(["2"]).blob_names is None


def test_files():
    np.save("x.npy", np.asfortranarray(np.arange(6, dtype=">f8").reshape(2, 3)))
    np.savez("named.npz", ids=np.ones(2, ">i8"), mask=np.ones(2, bool))
    np.savez("plain.npz", np.ones(1), np.ones(2))
    inputs = list(load_inputs(["x.npy", "y=x.npy:int64", "named.npz", "plain.npz"]))
    assert [name for name, _ in inputs] == [None, "y", "ids", "mask", None, None]
    assert [t.dtype for _, t in inputs[:4]] == [torch.float32, torch.int64, torch.int64, torch.bool]
    assert inputs[0].tensor.tolist() == [[0, 1, 2], [3, 4, 5]]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("1x3x", "such as 1x3x224x224"),
        ("-1x3", "integers"),
        ("1x3:float8", "Unknown type 'float8'"),
        ("1x3:int64:5..1", "its range"),
        ("99999x99999", "too large"),
        ("absent.npy", "Cannot read absent.npy"),
        ("text.npy", "no .npy or .npz file"),
        ("cut.npy", "truncated"),
        ("cut.npz", "truncated"),
        ("objects.npy", "arrays of numbers"),
        ("objects.npz", "arrays of numbers"),
        ("words.npy", "arrays of numbers"),
        ("x=two.npz", "holds 2 arrays"),
        ("a=1", "Two inputs are called 'a'"),
    ],
)
def test_bad_inputs(text, cause):
    np.save("one.npy", np.ones(9))
    np.savez("two.npz", np.ones(1), np.ones(1))
    np.save("objects.npy", np.array([{}]))
    np.savez("objects.npz", np.array([{}]))
    np.save("words.npy", np.array(["a"]))
    Path("text.npy").write_text("1 2 3")
    Path("cut.npy").write_bytes(Path("one.npy").read_bytes()[:-9])
    Path("cut.npz").write_bytes(Path("two.npz").read_bytes()[:-9])
    with pytest.raises((LoadError, DataError), match=cause):
        load_inputs(["a=1", text])
