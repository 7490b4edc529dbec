"""Samples as a sequence: regrouping, splitting and progress."""

import numpy as np
import pytest
import torch
from PIL import Image

from pytorch_to_caffe import Preprocess
from pytorch_to_caffe.data.errors import DataError
from pytorch_to_caffe.data.loading import load_samples
from pytorch_to_caffe.diagnostics.progress import show_progress, tracked


def numbered(*sizes, batch=1):
    """Samples of these leading sizes, whose rows count up from 0."""
    rows = torch.arange(sum(sizes), dtype=torch.float64)[:, None]
    return load_samples(list(rows.split(sizes)), [torch.zeros(batch, 1)])


def numbers(samples):
    return [x.flatten().tolist() for x, *_ in samples]


def test_each_tensor_is_one_sample_of_any_leading_size():
    samples = numbered(2, 1, 3)
    assert numbers(samples) == numbers(samples) == [[0, 1], [2], [3, 4, 5]]
    assert (len(samples), samples.rows, samples.paths, samples.preprocess) == (3, 6, None, None)
    assert samples[-1][0].dtype == torch.float32
    assert numbers(samples[::-2]) == [[3, 4, 5], [0, 1]]
    assert numbers(samples.singles()[1:3]) == [[1], [2]]


def test_batches_have_the_shapes_of_the_example():
    found = [(x.flatten().tolist(), rows) for (x,), rows in numbered(2, 1, 3, batch=4).batches()]
    assert found == [([0, 1, 2, 3], 4), ([4, 5, 4, 5], 2)]


def test_inputs_with_no_shared_leading_axis_stay_whole():
    example = [torch.zeros(3, 4), torch.zeros(2, 3, 5), torch.zeros(())]
    (batch,) = load_samples([tuple(example)], example).singles().batches()
    assert [x.shape for x in batch.inputs] == [x.shape for x in example]
    with pytest.raises(DataError, match="share no leading axis"):
        list(load_samples([(torch.zeros(6, 4), *example[1:])], example).batches())


def test_other_forms_of_data():
    x, ids = torch.ones(2, 3), torch.ones(2, dtype=torch.int32)
    for data in (x, x.numpy().astype(">f8"), iter([x]), [[x, None, "frozen"]], {"x": x}):
        ((got,),) = load_samples(data, [x], Preprocess(2))
        assert torch.equal(got, x)
    ((_, got),) = load_samples([{"x": x, "more": [ids]}], [x, ids.long()])
    assert got.dtype == torch.int64


def test_the_given_tensors_are_safe_from_the_model():
    x = torch.ones(1, 2, requires_grad=True)
    load_samples([x], [x])[0][0].zero_()
    assert x.all()


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ([], "no samples"),
        ([Image.new("L", (3, 1))], "holds no tensor"),
        (7, "Cannot take samples"),
        ([torch.zeros(1, 3), torch.zeros(3)], r"Sample 2 has the shapes \[\(3,\)\].*\[\(1, 3\)\]"),
        ([torch.zeros(0, 3)], "Sample 1"),
        ([(torch.zeros(1, 3), torch.zeros(1))], "no labels"),
        ([np.array([["a", "b", "c"]])], "Give floats"),
    ],
)
def test_bad_data(data, message):
    with pytest.raises(DataError, match=message):
        load_samples(data, [torch.zeros(1, 3)])


@pytest.mark.parametrize(
    ("sizes", "share", "held"),
    [
        ([1] * 8, 0.25, [[2], [6]]),
        ([2] * 4, 0.25, [[4, 5]]),
        ([8], 0.25, [[2], [6]]),
        ([1, 1], 0.01, [[1]]),
        ([1, 1], 0.99, [[1]]),
    ],
)
def test_held_out_samples_are_spread_and_apart(sizes, share, held):
    fit, check = map(numbers, numbered(*sizes).split(share))
    assert check == held
    assert sorted(row for sample in fit + check for row in sample) == list(range(sum(sizes)))


def test_one_row_cannot_be_split():
    with pytest.raises(DataError, match="too few"):
        numbered(1).split(0.5)


def test_spread():
    assert numbers(numbered(*[1] * 9).spread(3)) == [[1], [4], [7]]
    assert numbers(numbered(1, 1).spread(5)) == [[0], [1]]


def test_images_for_one_of_several_inputs(tmp_path):
    Image.new("L", (2, 2), 7).save(path := tmp_path / "a.png")
    example = [torch.zeros(1, 1, 2, 2), torch.zeros(1, 5)]
    with pytest.raises(DataError, match="list of tuples"):
        load_samples(tmp_path, example)
    samples = load_samples([(path, torch.ones(1, 5))], example, Preprocess(2))
    assert [x.unique().item() for x in samples[0]] == [14, 1]
    assert samples.paths == [path]


def test_progress_is_shown_only_on_request():
    events = []

    def tracker(items, label, total):
        for item in items:
            events.append((label, total))
            yield item

    with show_progress(tracker):
        assert len(list(numbered(1, 2).batches("Calibrating"))) == 3
        assert list(tracked(iter("a"), "Tuning", 1)) == ["a"]
    assert list(tracked("ab", "Unseen")) == ["a", "b"]
    assert events == [("Calibrating", 2), ("Calibrating", 2), ("Tuning", 1)]
