"""Long pooling windows, as shorter ones in a row."""

from __future__ import annotations

import math

from ...ir import ops
from ...ir import primitives as p
from ...ir.value import Value


def in_tiles(op: ops.Pool, x: Value, largest: int) -> Value | None:
    """Pool tiles first, along each axis whose windows are long, unpadded and side by side."""
    tile, padding = [1, 1], [(0, 0)] * 4
    for n, (length, kernel, stride) in enumerate(
        zip(x.shape[2:], op.kernel, op.stride, strict=True)
    ):
        is_whole = kernel == length
        if kernel <= largest or op.pad[n] or not (is_whole or stride % kernel == 0):
            continue
        tile[n] = max(f for f in range(1, largest + 1) if kernel % f == 0)
        if tile[n] == 1 and is_whole:  # zeros only dilute a mean, and a maximum may overhang
            tile[n] = largest
            padding[2 + n] = (0, -kernel % largest if op.method == "AVE" else 0)
        if not is_whole and (op.size[n] - 1) * stride + kernel > length:
            tile[n] = 1
    if tile == [1, 1]:
        return None
    padded = p.pad(x, padding)
    tiles = [
        math.ceil(length / side) if kernel == length else length // side
        for length, side, kernel in zip(x.shape[2:], tile, op.kernel, strict=True)
    ]
    kernels, strides = (
        tuple(math.ceil(size / side) for size, side in zip(sizes, tile, strict=True))
        for sizes in (op.kernel, op.stride)
    )
    pooled = p.pool(padded, op.method, tuple(tile), tuple(tile), (0, 0), tuple(tiles))
    pooled = p.pool(pooled, op.method, kernels, strides, op.pad, op.size)
    return pooled if padded is x else pooled * (padded.size / x.size)
