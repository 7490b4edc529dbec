"""RKNN's lowering rules: its own layers, ways around its faults, and forms that suit float16."""

from __future__ import annotations

from dataclasses import replace

from ...ir import Shape, ops
from ...ir import primitives as p
from ...ir.builder import apply
from ...ir.op import Fields
from ...ir.value import Value
from ...passes.legalize import RuleSet
from ...passes.legalize.stock.pooling import pool
from ..plain_pooling import drops_a_window, overhangs, pads_whole_map, with_written_border

# GELU is x * sigmoid(x * P(u)) to within 2.6e-5, where u = min(x² / 4, 6): a minimax fit. Its error
# is far below the rounding of float16, and unlike the stock fit it has no tiny coefficient.
_GELU_LOGIT = (1.5950157, 0.29604542, -0.011248692)

RULES = RuleSet()


class Resize(ops.Resize):
    """Resizes a feature map in the mode "nearest" or "linear"."""

    layer = "Resize"

    def fields(self, x: Shape) -> Fields:
        (height, width), modes = self.size, [self.mode.upper()]
        return {"resize_param": {"height": height, "width": width, "interp_mode": modes}}


@RULES.exact(ops.Resize)
def resize(op: ops.Resize, x: Value) -> Value | None:
    """Use Resize, whose nearest mode needs integer factors. Upsample is right only for 2."""
    if factors := op.repeats(x.shape):
        return x if factors == (1, 1) else apply(Resize("nearest", op.size), x)
    return apply(Resize("linear", op.size), x) if op.is_bilinear(x.shape) else None


def _is_too_long(op: ops.Pooling, x: Value) -> bool:
    """Find a padded maximum that is longer than its input, or a padded average that is as long."""
    is_longer = any(k > n for k, n in zip(op.kernel, x.shape[2:], strict=True))
    return is_longer and any(op.pad) if op.method == "MAX" else pads_whole_map(op, x)


@RULES.exact(ops.FloorPooling)
def round_up_if_too_long(op: ops.FloorPooling, x: Value) -> Value | None:
    """Go back to a Pooling that rounds up, whose border the next rule then writes out."""
    wanted = ops.Pool(op.method, op.kernel, op.stride, op.pad, op.sizes(x.shape))
    return pool(wanted, x) if _is_too_long(op, x) else None


@RULES.exact(ops.Pooling)
def pooling(op: ops.Pooling, x: Value) -> Value | None:
    """Write out the border where RKNN counts what overhangs in an average, or fails."""
    must_fit = op.method == "AVE" or max(op.stride) > 2
    is_wrong = (must_fit and overhangs(op, x)) or _is_too_long(op, x)
    return with_written_border(op, x) if is_wrong or drops_a_window(op, x) else None


@RULES.exact(ops.Deconvolution)
def crop_afterwards(op: ops.Deconvolution, x: Value) -> Value | None:
    """Crop the result in place of a padding as wide as the kernel, on which RKNN aborts."""
    if all(pad < kernel for pad, kernel in zip(op.window.pad, op.kernel, strict=True)):
        return None
    whole = apply(replace(op, window=op.window.unpadded()), x)
    return p.pad(whole, [(-pad, -pad) for pad in (0, 0, *op.window.pad)])


@RULES.exact(ops.Gelu)
def gelu(op: ops.Gelu, x: Value) -> Value:
    half = x / 2
    return x * p.sigmoid(x * p.polynomial(apply(ops.ReLU6(), half * half), _GELU_LOGIT))


@RULES.exact(ops.Abs)
def absolute(op: ops.Abs, x: Value) -> Value:
    return p.leaky_relu(x, -1.0)


@RULES.exact(ops.ELU)
def elu(op: ops.ELU, x: Value) -> Value:
    """Use exp(m) - 1 = 2t / (1 - t), where t = tanh(m / 2). For m up to 0 it loses no digits."""
    t = p.tanh(p.relu(x * -0.5) * -1)
    return p.relu(x) + t * (2 * op.alpha) * (1 - t) ** -1


@RULES.exact(ops.EltwiseProduct)
def square(op: ops.EltwiseProduct, a: Value, b: Value) -> Value | None:
    """Use a Power, because its optimiser can loop for ever on a product of a blob with itself."""
    return apply(ops.Power(2.0), a) if a.blob is b.blob else None
