"""Cases that OpenCV loads and gets wrong, unless they are written another way."""

import pytest
import torch
import torch.nn.functional as F
from torch import nn

import pytorch_to_caffe as p2c
from tests.support import as_module, assert_right, layer_types, refusal, run_saved, vary_norms
from tests.targets.saved_layers import saved_layers

SQUARE = torch.randn(1, 4, 4, 4)
W = torch.randn(4)


def chain(*steps):
    return vary_norms(nn.Sequential(*map(as_module, steps)))


TRAPS = {
    "scale along the width after a convolution": (
        chain(nn.Conv2d(4, 4, 1), lambda x: x * W),
        SQUARE,
    ),
    "scale everywhere after a convolution": (
        chain(nn.Conv2d(4, 4, 1), lambda x: x * SQUARE + SQUARE),
        SQUARE,
    ),
    "bias after a convolution": (chain(nn.Conv2d(4, 4, 1), lambda x: x + SQUARE), SQUARE),
    "dilated deconvolution": (nn.ConvTranspose2d(4, 2, 3, dilation=2), SQUARE),
    "norm after a grouped deconvolution": (
        chain(nn.ConvTranspose2d(4, 6, 2, groups=2), nn.BatchNorm2d(6)),
        SQUARE,
    ),
    "padding on one axis": (nn.Conv2d(4, 2, (1, 3), padding=(0, 1)), SQUARE),
    "LRN with k": (nn.LocalResponseNorm(3, 2e-3, k=2), SQUARE),
    "shift after a root": (lambda x: x.abs().sqrt() + 1, SQUARE),
    "scale after a norm": (lambda x: F.instance_norm(x) * 2 + 1, torch.randn(2, 3, 1, 5)),
    "PReLU after a rank-3 linear": (
        chain(nn.Linear(4, 4), nn.BatchNorm1d(4), nn.PReLU(4)),
        SQUARE[0],
    ),
    "input straight into a Concat": (lambda x: torch.cat([SQUARE, x], 1), SQUARE),
    "kernel larger than its input": (nn.AvgPool2d((1, 6), (1, 4), ceil_mode=True), SQUARE),
    "rank 0 and 1": (lambda x: (x.dot(W), x.softmax(0), x[1] * x), W),
    "PReLU with one slope": (nn.PReLU(), SQUARE),
    "padded 1x1 deconvolution": (nn.ConvTranspose2d(4, 2, 1, padding=1), SQUARE),
    "lookup": (lambda x: F.embedding((x > 0).long(), W.view(2, 2)), SQUARE),
    "argmax": (lambda x: x.argmax(1), SQUARE),
    "dilated depthwise": (nn.Conv2d(4, 4, 3, 1, 1, 2, groups=4), SQUARE),
    "depthwise on one column": (nn.Conv2d(4, 4, 3, 1, 1, groups=4), SQUARE[..., :1]),
    "rank 6": (lambda x: torch.maximum(x * x + x.sin(), x.flip(-1)), torch.randn([2] * 6)),
}


@pytest.mark.parametrize("optimize", [False, True])
@pytest.mark.parametrize("name", TRAPS)
def test_trap_is_avoided(name, optimize):
    assert_right(*TRAPS[name], target="opencv", optimize=optimize)


@pytest.mark.parametrize(
    ("function", "type"),
    [
        (lambda x: x.permute(0, 2, 3, 1), "Permute"),
        (nn.Upsample(scale_factor=2), "Resize"),
        (nn.Upsample((5, 7), mode="bilinear"), "Resize"),
        (F.relu6, "ReLU6"),
        (F.silu, "Swish"),
        (F.hardswish, "HardSwish"),
        (F.gelu, "Gelu"),
        (nn.MaxPool2d(3, 2, 1), "Pooling"),
    ],
)
def test_uses_its_own_layer(function, type):
    assert layer_types(assert_right(function, SQUARE, target="opencv")) == [type]


@pytest.mark.parametrize(
    ("function", "types"),
    [
        (lambda x: x + x.amax((2, 3), True), "Pooling NaryEltwise"),
        (lambda x: x + W, "Const NaryEltwise"),
        (lambda x: x.where(x > 0, x.tanh()), "Const NaryEltwise TanH NaryEltwise"),
        (lambda x: F.layer_norm(x, [4]), "Reshape MVN MVN Reshape"),
        (nn.ZeroPad2d((0, 0, 0, 9)), "Const Reshape Concat"),
    ],
)
def test_takes_the_short_way(function, types):
    assert layer_types(assert_right(function, SQUARE, target="opencv")) == types.split()


def test_a_repeated_matrix_is_stored_once():
    result = assert_right(lambda x: x @ W.view(4, 1).expand(4, 4, 1), SQUARE[0], target="opencv")
    assert [weight.size for layer in saved_layers(result) for weight in layer.weights] == [4]


def test_softplus_keeps_the_digits_of_small_results():
    x = torch.linspace(-40, 0, 81)[None]
    (got,) = run_saved(p2c.export(nn.Softplus(), x, target="opencv"), x)
    torch.testing.assert_close(torch.from_numpy(got), F.softplus(x), rtol=1e-4, atol=0)


def test_a_padded_1x1_deconvolution_is_cropped_first():
    result = assert_right(nn.ConvTranspose2d(4, 2, 1, padding=1), SQUARE, target="opencv")
    (layer,) = (layer for layer in saved_layers(result) if layer.type == "Deconvolution")
    assert layer.shape == (1, 4, 2, 2)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: F.unfold(x, 3, padding=1),
        lambda x: F.conv2d(x, torch.ones(2, 3, 3, 3), padding=1),
        lambda x: F.conv2d(x[:, :1], torch.ones(1, 1, 3, 3)),
        lambda x: F.conv2d(x, torch.ones(3, 1, 3, 3), padding=2, groups=3),
    ],
)
def test_written_kernels_copy_and_count_exactly(function):
    x, other = torch.randint(999, (2, 1, 3, 12, 12)).float()
    (got,) = run_saved(p2c.export(as_module(function), x, target="opencv"), other)
    assert torch.equal(torch.from_numpy(got), function(other))


def test_a_learnt_kernel_keeps_its_size():
    result = p2c.export(nn.Conv2d(3, 4, 3), torch.randn(1, 3, 12, 12), target="opencv")
    assert list(result.net.layer[-1].convolution_param.kernel_size) == [3]


def test_products_use_matmul():
    assert layer_types(assert_right(lambda x: x @ x, SQUARE[0], target="opencv")) == ["MatMul"]


def test_outputs_can_be_fetched_by_their_names():
    result = p2c.export(nn.Sequential(nn.Tanh()), SQUARE, target="opencv", output_names=["y"])
    assert result.net.layer[-1].name == "y"


@pytest.mark.parametrize(
    ("function", "x", "reason"),
    [
        (torch.sort, W, "sort needs a search for the largest"),
        (nn.ConvTranspose3d(1, 1, 2), SQUARE[None], "three spatial axes"),
        (nn.MaxPool2d(2, return_indices=True), SQUARE, "a second top for the indices"),
    ],
)
def test_refuses_what_it_cannot_load(function, x, reason):
    assert reason in str(refusal(function, x, target="opencv"))
