"""Reductions, and the norms and pools that are made of them."""

from __future__ import annotations

from ....ir import Shape, ops
from ....ir.shapes import split_sizes
from ..writer import Axes, Sizes, T, Writer
from .table import writes

_REDUCTIONS = {"SUM": "sum_over", "MEAN": "mean_over", "MAX": "max_over"}


@writes(ops.Reduce)
def reduce(w: Writer[T], op: ops.Reduce, x: T) -> T:
    return w.call(_REDUCTIONS[op.method], op.infer(x.shape), x, Axes(x.shape, op.axis, op.last))


@writes(ops.Reduction)
def reduction(w: Writer[T], op: ops.Reduction, x: T) -> T:
    kept = reduce(w, ops.Reduce(op.axis, len(x.shape) - 1, op.method), x)
    return w.reshape(kept, op.infer(x.shape))


@writes(ops.TopK)
def top_k(w: Writer[T], op: ops.TopK, x: T) -> T:
    return w.call("top_k", op.infer(x.shape), x, Axes(x.shape, op.axis), op.count, int(op.values))


@writes(ops.Softmax)
def softmax(w: Writer[T], op: ops.Softmax, x: T) -> T:
    return w.call("softmax", x.shape, x, Axes(x.shape, op.axis))


@writes(ops.LogSoftmax)
def log_softmax(w: Writer[T], op: ops.LogSoftmax, x: T) -> T:
    shifted = w.formula("{} - {}", x, reduce(w, ops.Reduce(op.axis, op.axis, "MAX"), x))
    total = reduce(w, ops.Reduce(op.axis, op.axis, "SUM"), w.formula("exp({})", shifted))
    return w.formula("{} - {}", shifted, w.formula("log({})", total))


@writes(ops.Normalize, ops.RMSNormalize)
def normalize(w: Writer[T], op: ops.Normalize | ops.RMSNormalize, x: T) -> T:
    mean = ops.Reduce(op.axis, len(x.shape) - 1, "MEAN")
    if isinstance(op, ops.Normalize):
        x = w.formula("{} - {}", x, reduce(w, mean, x))
    variance = reduce(w, mean, w.formula("{0} * {0}", x))
    return w.formula("{} * {}", x, w.formula("1.0 / sqrt({} + {})", variance, op.eps))


@writes(ops.LRN)
def local_response_norm(w: Writer[T], op: ops.LRN, x: T) -> T:
    batch, channels, rest = split_sizes(x.shape, 1)
    squares = w.reshape(w.formula("{0} * {0}", x), (batch, 1, channels, rest))
    window = ops.Pool("AVE", (op.size, 1), (1, 1), (op.size // 2, 0), (channels, rest))
    sums = w.reshape(_pooled(w, "sum_pool", window, squares, [squares.shape])[0], x.shape)
    settings = op.alpha / op.size, float(op.k), float(op.beta)
    return w.formula("{} / pow({} * {} + {}, {})", x, sums, *settings)


def _pooled(
    w: Writer[T],
    kernel: str,
    op: ops.Pool | ops.Pooling | ops.PoolingWithIndices,
    x: T,
    results: list[Shape],
) -> list[T]:
    window = op.sizes(x.shape), op.kernel, op.stride, op.pad
    return w.calls(kernel, results, x, *window, Sizes([x.shape]))


@writes(ops.Pool, ops.Pooling)
def pool(w: Writer[T], op: ops.Pool | ops.Pooling, x: T) -> T:
    if op.kernel == x.shape[2:] and op.sizes(x.shape) == (1, 1) and not any(op.pad):
        return reduce(w, ops.Reduce(2, 3, "MAX" if op.method == "MAX" else "MEAN"), x)
    if op.method == "MAX":
        return _pooled(w, "max_pool", op, x, [op.infer(x.shape)])[0]
    (sums,) = _pooled(w, "sum_pool", op, x, [op.infer(x.shape)])
    areas = op.areas(x.shape).float()
    same = areas.min() == areas.max()
    return w.formula("{} / {}", sums, float(areas[0, 0]) if same else w.constant("areas", areas))


@writes(ops.PoolingWithIndices)
def pool_with_indices(w: Writer[T], op: ops.PoolingWithIndices, x: T) -> list[T]:
    return _pooled(w, "max_pool_with_places", op, x, op.infer(x.shape))
