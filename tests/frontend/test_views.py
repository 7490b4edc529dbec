"""Writes in place, and through chains of views."""

import pytest
import torch

from tests.support import assert_right, refusal


def strided_assignment(x):
    y = x.clone()
    y[:, ::2] = y[:, ::2] * 2 + 1
    y[:, 1::2].sigmoid_()
    return y


def through_a_chain(x):
    y = x * 2
    y.permute(2, 0, 1)[1:].unflatten(0, (2, 2)).select(1, 1)[..., ::3].neg_()
    return y


def view_taken_before_the_write(x):
    y = x + 1
    row = y[0]
    y.relu_()
    return row


def old_value_is_kept(x):
    y = x + 1
    before = y * 1
    y[..., 0] = 7
    return before, y


def into_a_constant(x):
    canvas = torch.zeros(2, 6, 7)
    canvas[:, 1:5, :5] = x
    canvas[1, :, -1] = 3.0
    return canvas


def constant_changed_later(x):
    offset = torch.ones(5)
    y = x + offset
    offset += 4
    return y * offset


def into_chunks(x):
    y = x * 1
    left, right = y.chunk(2, 1)
    left += right
    right.tanh_()
    return y


def into_the_input(x):
    x[0] += x[1]
    return x


def through_data_and_detach(x):
    y = x * 1
    y.data.mul_(2)
    y.detach()[0].add_(1)
    return y


def data_is_replaced(x):
    y = x * 1
    y.data = x.sigmoid()
    return y + 1


def by_index_and_mask(x):
    y = x * 1
    y[:, [0, 2]] += 5
    y[y < 0] = -9.0
    y[:, torch.eye(4, 5).bool()] = 0.5
    return y


def diagonal_and_windows(x):
    y = x * 1
    y.diagonal(0, 1, 2).mul_(3)
    y.unfold(2, 2, 3).add_(1)
    return y


def shape_changed_in_place(x):
    y = x * 1
    y.transpose_(0, 2).unsqueeze_(1)
    y[0] = 0
    return y


def reshape_that_copies(x):
    y = x * 1
    y.transpose(0, 1).reshape(-1).zero_()
    return y


def reshape_that_does_not(x):
    y = x * 1
    y.flatten(1)[:, 3:9] = 0
    y.contiguous().add_(1)
    return y


def dropout_returns_its_input(x):
    y = x * 1
    torch.nn.functional.dropout(y, 0.5, False).add_(1)
    return y


@pytest.mark.parametrize("target", ["caffe", "opencv"])
@pytest.mark.parametrize(
    "function",
    [
        *(strided_assignment, through_a_chain, view_taken_before_the_write, old_value_is_kept),
        *(into_a_constant, constant_changed_later, into_chunks, into_the_input),
        *(through_data_and_detach, data_is_replaced, by_index_and_mask, diagonal_and_windows),
        *(shape_changed_in_place, reshape_that_copies, reshape_that_does_not),
        dropout_returns_its_input,
    ],
)
def test_gives_what_pytorch_gives(function, target):
    assert_right(function, torch.randn(2, 4, 5), target=target)


def test_a_view_as_another_type_is_refused():
    assert "bytes as another type" in str(
        refusal(lambda x: x.view(torch.int32) > 0, torch.randn(4))
    )
