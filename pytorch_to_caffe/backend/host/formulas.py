"""Functions of one element, written once in the syntax that Python and C share.

Each language's kernels supply ``where``, ``maximum``, ``minimum`` and the names in ``MATH``.
"""

from __future__ import annotations

MATH = (
    "exp",
    "expm1",
    "log",
    "log2",
    "log1p",
    "tanh",
    "sqrt",
    "pow",
    "fabs",
    "floor",
    "rint",
    "erf",
)
"""By their names in C."""

FUNCTIONS = {
    "clamp(x, low, high)": "minimum(maximum(x, low), high)",
    "relu(x)": "maximum(x, 0.0)",
    "leaky_relu(x, slope)": "where(x > 0.0, x, x * slope)",
    "elu(x, alpha)": "where(x > 0.0, x, alpha * expm1(x))",
    "sigmoid(x)": "1.0 / (1.0 + exp(-x))",
    "silu(x)": "x / (1.0 + exp(-x))",
    "softplus(x)": "where(x > 20.0, x, log1p(exp(x)))",
    "mish(x)": "x * tanh(softplus(x))",
    "hard_sigmoid(x)": "clamp(x + 3.0, 0.0, 6.0) / 6.0",
    "hard_swish(x)": "x * clamp(x + 3.0, 0.0, 6.0) / 6.0",
    "gelu(x)": "0.5 * x * (1.0 + erf(x * 0.70710678))",
    "tanh_gelu(x)": "0.5 * x * (1.0 + tanh(0.79788456 * (x + 0.044715 * x * x * x)))",
    "at_level(level, per_octave, bottom, top)": "where(level >= bottom - per_octave, "
    "pow(2.0, clamp(rint(level), bottom, top) / per_octave), 0.0)",
    "log_rounded(x, per_octave, bottom, top)": "where(x < 0.0, -1.0, 1.0) * at_level("
    "log2(fabs(x)) * per_octave, per_octave, bottom + where(x < 0.0, 1.0, 0.0), top)",
}
"""Each comes after those that it calls."""
