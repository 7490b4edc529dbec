"""An integer that other inputs can take past 2^24 is refused where it must be exact."""

import pytest
import torch
from torch import nn

import pytorch_to_caffe as p2c
from pytorch_to_caffe.diagnostics import Code
from tests.support import Net, assert_close, refusal, run_saved

IDS = torch.tensor([[1, 2, 3]])


def with_tables(function):
    torch.manual_seed(0)
    return Net(function, small=nn.Embedding(64, 4), large=nn.Embedding(40_000, 4))


REFUSED = {
    "a hash": lambda m, ids: m.small(ids * 40503 % 64),
    "a hash with an offset": lambda m, ids: m.small((ids * 40503 + 7) % 61),
    "low bits": lambda m, ids: m.small((ids << 9) + ids & 63),
    "a square": lambda m, ids: (ids * ids % 97).float(),
    "pairs": lambda m, ids: ((ids[:, 1:] + ids[:, :-1]) % 7).float(),
    "a large offset": lambda m, ids: ((ids + 16_000_000) % 7).float(),
    "a running sum": lambda m, ids: (ids.cumsum(1) % 2).float(),
    "a quotient that picks a row": lambda m, ids: m.large(ids * 40503 // 1000),
    "large terms that cancel": lambda m, ids: (ids * 1001 - ids.flip(1) * 1000).float(),
    "equal products": lambda m, ids: ids * 1001 == ids.flip(1) * 1000,
    "the place of a product": lambda m, ids: (ids * ids.flip(1)).argmax(1),
    "a narrow cast": lambda m, ids: (ids * 40503).to(torch.uint8),
    "an output": lambda m, ids: ids * 40503,
    "a scaled float": lambda m, ids: ((ids.float() * 1000.5).long() % 7).float(),
    "bounded on one side": lambda m, ids: m.small(ids.clamp(max=99) * 40503 % 64),
    "too large a table": lambda m, ids: m.large(ids) + m.small(ids * 40503 % 64),
}


@pytest.mark.parametrize("name", REFUSED)
def test_is_refused(name):
    (blocker,) = refusal(with_tables(REFUSED[name]), IDS).blockers
    assert blocker.code is Code.TOO_LARGE and "clamp" in blocker.remedy


def test_int32_that_can_wrap_is_refused():
    (blocker,) = refusal(lambda ids: (ids * 40503).float(), IDS.int()).blockers
    assert blocker.code is Code.DATA_TYPE


RIGHT = {
    "a small offset": (lambda m, ids: m.small((ids + 5) % 64), 16_000_000),
    "a remainder first": (lambda m, ids: m.small(ids % 64 * 40503 % 61), 16_000_000),
    "a clamp": (lambda m, ids: m.small(ids.clamp(0, 400) * 40503 % 61), 16_000_000),
    "a table bounds its ids": (lambda m, ids: m.large(ids) + m.small(ids * 401 % 61), 39_999),
    "a product as a float": (lambda m, ids: (ids * 40503).float(), 16_000_000),
    "a product beside a number": (lambda m, ids: (ids * 40503 > 50_000).float(), 16_000_000),
    "a flat index": (lambda m, ids: m.large(ids * 190 + ids.flip(1)), 200),
    "places from a mask": (lambda m, mask: m.small(mask.cumsum(1) - 1), 1),
    "lengths from a mask": (lambda m, mask: m.small((mask.sum(1) + 3) // 2), 1),
    "a counted mask": (lambda m, mask: mask.bool().sum(1), 1),
    "a float as an integer": (lambda m, ids: (ids * 0.5).long() % 7, 16_000_000),
}


@pytest.mark.parametrize("name", RIGHT)
def test_is_right_on_the_largest_input(name):
    function, top = RIGHT[name]
    model, later = with_tables(function), torch.tensor([[top, top // 3, top - 1]])
    result = p2c.export(model, torch.ones_like(IDS))
    assert_close(run_saved(result, later)[0], model(later).float(), tolerance=2e-7)
