"""The common operators over their arguments and in-place forms, in real runtimes."""

import operator

import pytest
import torch
import torch.nn.functional as F
from hypothesis import assume, given
from hypothesis import strategies as st
from torch import nn

import pytorch_to_caffe as p2c
from tests.support import JUDGE, as_module, assert_right, vary_norms

targets = st.sampled_from(["caffe", *JUDGE])


def pairs(low, high):
    return st.tuples(st.integers(low, high), st.integers(low, high))


def check(model, shape, target):
    """Skips what PyTorch rejects. Only the DPU may refuse, for one pooling shape."""
    x = torch.randn(shape)
    try:
        assume(model(x).numel() and model(x).isfinite().all())
    except (RuntimeError, ValueError):
        assume(False)
    try:
        assert_right(model, x, target=target)
    except p2c.ExportError as error:
        assert target == "dpu" and "last pooling window" in str(error), error


@given(pairs(1, 12), pairs(1, 5), pairs(1, 4), pairs(0, 2), pairs(1, 2), st.booleans(), targets)
def test_max_pool(size, kernel, stride, pad, dilation, ceil, target):
    pad = tuple(min(p, k // 2) for p, k in zip(pad, kernel, strict=True))
    dilation = dilation if target in ("caffe", "opencv") else 1
    check(nn.MaxPool2d(kernel, stride, pad, dilation, ceil_mode=ceil), (2, 3, *size), target)


@given(
    pairs(1, 12),
    pairs(1, 5),
    pairs(1, 4),
    pairs(0, 2),
    *[st.booleans()] * 2,
    st.sampled_from([None, 3]),
)
def test_avg_pool(size, kernel, stride, pad, ceil, count_pad, divisor):
    pad = tuple(min(p, k // 2) for p, k in zip(pad, kernel, strict=True))
    for target in ("caffe", "opencv"):
        check(nn.AvgPool2d(kernel, stride, pad, ceil, count_pad, divisor), (2, 3, *size), target)


@given(pairs(1, 12), pairs(1, 7), st.sampled_from([nn.AdaptiveAvgPool2d, nn.AdaptiveMaxPool2d]))
def test_adaptive_pool(size, output, variant):
    check(variant(output), (2, 3, *size), "caffe")


@given(
    pairs(4, 11),
    pairs(1, 4),
    pairs(1, 3),
    pairs(0, 3),
    pairs(1, 2),
    st.sampled_from([1, 2, 4]),
    st.booleans(),
    targets,
)
def test_conv2d(size, kernel, stride, pad, dilation, groups, bias, target):
    check(nn.Conv2d(4, 8, kernel, stride, pad, dilation, groups, bias), (2, 4, *size), target)


@given(
    pairs(1, 6),
    pairs(1, 4),
    pairs(1, 3),
    pairs(0, 2),
    pairs(0, 2),
    pairs(1, 2),
    st.sampled_from([1, 2, 4]),
    targets,
)
def test_conv_transpose2d(size, kernel, stride, pad, extra, dilation, groups, target):
    extra = tuple(min(e, max(s, d) - 1) for e, s, d in zip(extra, stride, dilation, strict=True))
    check(
        nn.ConvTranspose2d(4, 4, kernel, stride, pad, extra, groups, True, dilation),
        (2, 4, *size),
        target,
    )


@given(
    pairs(1, 7),
    st.one_of(
        pairs(1, 12).map(lambda s: {"size": s}),
        st.sampled_from([1.5, 2, 3, 0.7]).map(lambda s: {"scale_factor": s}),
    ),
    st.sampled_from(
        [
            ("nearest", None),
            ("nearest-exact", None),
            ("area", None),
            ("bilinear", True),
            ("bilinear", False),
            ("bicubic", False),
        ]
    ),
    st.sampled_from(["caffe", "opencv"]),
)
def test_interpolate(size, output, mode, target):
    resize = as_module(lambda x: F.interpolate(x, mode=mode[0], align_corners=mode[1], **output))
    check(resize, (2, 3, *size), target)


@given(
    st.lists(st.tuples(st.integers(2, 4), st.sampled_from(["both", "left", "right"])), max_size=5),
    st.integers(0, 2),
    st.sampled_from([operator.add, operator.sub, operator.mul, operator.truediv]),
    st.sampled_from(["activations", "left constant", "right constant"]),
    st.sampled_from(["caffe", "opencv"]),
)
def test_broadcasting(axes, dropped, combine, variant, target):
    shapes = [[1 if side == other else n for n, side in axes] for other in ("left", "right")]
    a, b, c, d = (torch.rand(shape) + 0.5 for shape in [shapes[0], shapes[1][dropped:]] * 2)
    if variant == "activations":
        assert_right(combine, (a, b), (c, d), target=target)
    elif variant == "left constant":
        assert_right(lambda x: combine(a, x), b, d, target=target)
    else:
        assert_right(lambda x: combine(x, b), a, c, target=target)


@given(st.permutations(range(5)), st.lists(st.integers(1, 3), min_size=5, max_size=5))
def test_any_permutation(order, shape):
    assert_right(lambda x: x.permute(order), torch.randn(shape))


IMAGE, ROWS, SEQUENCE = (2, 4, 5, 6), (3, 4), (2, 4, 6)
CASES = {
    "conv same, even kernel": (nn.Conv2d(4, 3, (2, 4), padding="same"), IMAGE),
    "conv reflect": (nn.Conv2d(4, 3, 3, padding=1, padding_mode="reflect"), IMAGE),
    "conv circular": (nn.Conv2d(4, 3, 3, padding=1, padding_mode="circular"), IMAGE),
    "conv unbatched": (nn.Conv2d(2, 3, 3), SEQUENCE),
    "conv_transpose1d": (nn.ConvTranspose1d(4, 2, 3, 2, 1, 1), SEQUENCE),
    "conv_transpose3d": (nn.ConvTranspose3d(2, 2, 3, 2, 1, 1), (1, 2, 2, 3, 4)),
    "conv with a kernel from the input": (
        lambda x: F.conv2d(x, x[:, :, :3, :2] * 0.5, x[:, 0, 0, 0]),
        IMAGE,
    ),
    **{
        f"linear, rank {n}": (nn.Linear(4, 3, bias=n % 2), (2, 3, 1, 2, 4)[-n:])
        for n in range(1, 6)
    },
    "batch_norm1d": (nn.BatchNorm1d(4), ROWS),
    "batch_norm3d": (nn.BatchNorm3d(4, eps=0.1), (2, 4, 2, 3, 2)),
    "batch_norm, not affine": (nn.BatchNorm2d(4, affine=False), IMAGE),
    "batch_norm, no running statistics": (nn.BatchNorm2d(4, track_running_stats=False), IMAGE),
    "instance_norm": (nn.InstanceNorm2d(4), IMAGE),
    "instance_norm, running": (nn.InstanceNorm2d(4, affine=True, track_running_stats=True), IMAGE),
    "instance_norm1d": (nn.InstanceNorm1d(4, affine=True), SEQUENCE),
    "layer_norm over two axes": (nn.LayerNorm((5, 6)), IMAGE),
    "prelu, one slope": (nn.PReLU(init=-0.3), IMAGE),
    "prelu, rank 5": (nn.PReLU(3), (1, 3, 2, 2, 2)),
    "prelu, rank 1": (nn.PReLU(), (5,)),
    "relu6 in place": (lambda x: F.relu6(x * 8, inplace=True), IMAGE),
    "leaky_relu in place": (nn.LeakyReLU(1.5, inplace=True), IMAGE),
    "threshold in place": (nn.Threshold(-0.4, 7, inplace=True), IMAGE),
    "threshold at its value": (nn.Threshold(0.5, 0.5), IMAGE),
    "sigmoid_ and tanh_": (lambda x: x.sigmoid_().tanh_(), IMAGE),
    "in-place arithmetic": (
        lambda x: x.mul_(x + 1).sub_(2).div_(3).add_(x[:1] * 1, alpha=2),
        IMAGE,
    ),
    "numbers on either side": (lambda x: (2 - x) * 3 + 1 / (x * x + 1) - (x - 4) / 5, IMAGE),
    "out=": (lambda x: torch.add(x, 1, out=torch.empty(0)), IMAGE),
    **{f"softmax, dim {d}": (nn.Softmax(d), IMAGE) for d in (0, 2, -1)},
    "dropout2d": (nn.Dropout2d(0.3, inplace=True), IMAGE),
    **{
        f"mean over {d}": (lambda x, d=d: x.mean(d), IMAGE)
        for d in (0, 1, (1, 3), (0, 2), (-1, -2), None)
    },
    "max of all": (lambda x: x.max(), IMAGE),
    "max of two": (lambda x: torch.max(x, x.flip(1)), IMAGE),
    "max with indices": (lambda x: x.max(2, keepdim=True), IMAGE),
    "uneven split": (lambda x: x.split(4, -1), IMAGE),
    "uneven chunk": (lambda x: x.chunk(3, 2)[::2], IMAGE),
    "cat with an empty slice": (lambda x: torch.cat([x[:, :0], x, x[:, 1:2]], -3), IMAGE),
    "indexing": (lambda x: x[1, ..., None, -4::3], IMAGE),
    "squeeze all": (lambda x: x[:1, :, :1].squeeze(), IMAGE),
    "reshape across the batch": (lambda x: x.view(-1, 10).t().reshape(5, 8, 6), IMAGE),
    "fixed indices": (lambda x: x[:, [3, 0, 3], :, [1, 2, 5]], IMAGE),
    "long reversal": (lambda x: x.flatten(1).flip(1), IMAGE),
    "max_unpool, overlapping": (
        lambda x: F.max_unpool2d(*F.max_pool2d(x, 3, 2, 1, return_indices=True), 3, 2, 1, (5, 6)),
        IMAGE,
    ),
    "large product of activations": (lambda x: x @ x.mT, (2, 3, 40, 24)),
    "causal attention": (
        lambda x: F.scaled_dot_product_attention(x, x, x, is_causal=True),
        (2, 2, 40, 16),
    ),
    "lstm": (nn.LSTM(6, 5, 2, bidirectional=True, batch_first=True), SEQUENCE),
    "lstm, projected": (nn.LSTM(6, 5, 2, bias=False, proj_size=3), SEQUENCE),
    "lstm, unbatched": (nn.LSTM(4, 5), ROWS),
    "gru": (nn.GRU(6, 5, 2, bidirectional=True), (12, 2, 6)),
    "rnn": (nn.RNN(6, 5, 2, "relu", batch_first=True), SEQUENCE),
    "transformer": (
        nn.TransformerEncoderLayer(6, 2, 8, activation="gelu", batch_first=True),
        SEQUENCE,
    ),
}


@pytest.mark.parametrize("optimize", [False, True])
@pytest.mark.parametrize("name", CASES)
def test_case(name, optimize):
    model, shape = CASES[name]
    assert_right(vary_norms(as_module(model)), torch.randn(shape), optimize=optimize)


@pytest.mark.parametrize("rnn", [nn.LSTM, nn.GRU])
@pytest.mark.parametrize("target", ["caffe", "opencv"])
def test_recurrent_states_as_inputs(rnn, target):
    state = torch.randn(4, 3, 5)
    states = (state, -state) if rnn is nn.LSTM else state
    assert_right(rnn(6, 5, 2, bidirectional=True), (torch.randn(7, 3, 6), states), target=target)


def test_padding_mask_is_not_frozen():
    encoder = nn.TransformerEncoder(nn.TransformerEncoderLayer(8, 2, 16, batch_first=True), 2)
    x, none = torch.randn(2, 5, 8), torch.zeros(2, 5, dtype=torch.bool)
    some = torch.arange(5) >= torch.tensor([[3], [4]])
    result = p2c.export(encoder, x, {"src_key_padding_mask": none})
    result.verify("caffe", samples=[(-x, some)], tolerance=1e-4)
