"""What a type does that float32 does not is reproduced, or refused."""

import pytest
import torch
import torch.nn.functional as F

import pytorch_to_caffe as p2c
from pytorch_to_caffe.diagnostics import Code
from tests.support import as_module, assert_right, refusal, run_saved

BYTES = torch.tensor([[0, 1, 17, 128, 200, 255]], dtype=torch.uint8)
TOP = 2**24
LARGE = torch.tensor([[*range(TOP - 9, TOP), *range(1 - TOP, 9 - TOP), 2**22 + 1, -(2**23) - 3, 0]])
FLOATS = torch.tensor(
    [[2.0**22 + 0.5, -(2.0**22) - 1.5, 2.0**23 - 0.5, 1e30, -torch.inf, 2.5, -0.5]]
)

RIGHT = {
    "inverted bytes": (lambda x: ~x, BYTES),
    "inverted signed bytes": (lambda x: ~x, BYTES.to(torch.int8)),
    "bytes that stay in range": (lambda x: (x >> 2).maximum(x % 7).flip(1)[:, 1:] // 3, BYTES),
    "bytes widened first": (lambda x: (x.long() << 3) * x.long(), BYTES),
    "parity": (lambda x: x % 2, LARGE),
    "low bits": (lambda x: x & (2**23 - 1), LARGE),
    "remainders": (lambda x: torch.cat([x % 3, x % -7, x % 5592407, x.fmod(10)]), LARGE),
    "quotients": (lambda x: torch.cat([x // 3, x // -49, x.div(7, rounding_mode="trunc")]), LARGE),
    "divisor from the input": (lambda x: x % (x.flip(1) % 5 + 3), LARGE),
    "rounding": (lambda x: torch.cat([x.round(), x.floor(), x.ceil(), x.trunc()]), FLOATS),
    "float64 that only scales": (lambda x: (x.double().flip(1) * 0.5).float(), FLOATS),
}


@pytest.mark.parametrize("target", ["caffe", "opencv"])
@pytest.mark.parametrize("name", RIGHT)
def test_is_exact(name, target):
    function, x = RIGHT[name]
    result = p2c.export(as_module(function), torch.ones_like(x), target=target)
    assert run_saved(result, x)[0].tolist() == function(x).tolist()


REFUSED = {
    "shifted bytes": (lambda x: x << 1, BYTES),
    "product of bytes": (lambda x: x @ x.T, BYTES),
    "dot of bytes": (lambda x: x[0].dot(x[0]), BYTES),
    "running product of bytes": (lambda x: x.cumprod(1, dtype=torch.uint8), BYTES),
    "bytes added by index": (lambda x: x.scatter_add(1, torch.zeros(1, 6).long(), x), BYTES),
    "bytes beside a negative number": (lambda x: x > -1, BYTES),
    "booleans added by index": (lambda x: x.scatter_add(1, torch.zeros(1, 6).long(), x), BYTES > 0),
    "integer pooling": (lambda x: F.avg_pool2d(x.view(1, 1, 2, 3), 2), BYTES.long()),
    "integers padded with a fraction": (lambda x: F.pad(x, (1, 1), value=0.5), BYTES.long()),
    "a tiny float64": (lambda x: (x.double() + 1e-60).float(), FLOATS),
    "cancelling in float64": (lambda x: (x.double() + 1e9 - 1e9).float(), FLOATS),
    "a probability in float64": (lambda x: 1 - x.softmax(1, dtype=torch.float64), FLOATS),
    "float64 for its range": (lambda x: x.double().exp().log().float(), FLOATS),
}


@pytest.mark.parametrize("name", REFUSED)
def test_is_refused(name):
    assert {blocker.code for blocker in refusal(*REFUSED[name]).blockers} == {Code.DATA_TYPE}


def test_integers_past_float32_are_refused_wherever_they_come_from():
    seconds = torch.tensor([[1_700_000_001]])
    table = torch.tensor([1, 2**24 + 1])
    for function, x in [(lambda t: t - 1_700_000_000, seconds), (lambda i: table[i], seconds * 0)]:
        assert [blocker.code for blocker in refusal(function, x).blockers] == [Code.TOO_LARGE]


STATISTICS = torch.zeros(3), torch.ones(3)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: torch.searchsorted(x[0, 0].sort().values, 0.25),
        lambda x: torch.linspace(x[0, 0, 0], x[0, 0, 1], 7),
        lambda x: x.softmax(1, dtype=torch.float64),
        lambda x: F.batch_norm(x, *STATISTICS, training=True),
        lambda x: F.instance_norm(x, *STATISTICS),
    ],
)
def test_what_float32_computes_alike_is_taken(function):
    assert_right(function, torch.randn(2, 3, 5))
