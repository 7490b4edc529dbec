"""What each Rockchip NPU has.

The facts are from Rockchip's operator list 2.3.2. The operators that fall to the CPU were
confirmed with the compiler of toolkit 2.5.0.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from ...ir import Node, ops
from ..lacks import Lack


class Npu(NamedTuple):
    """The defaults describe the large chips, whose CPU runs all that the NPU leaves."""

    int8: bool = True
    float16: bool = True
    cpu_operators: tuple[str, ...] | None = None
    """The only operators that its runtime has for the CPU. A net that needs another cannot load."""
    exponents: tuple[float, ...] = ()
    """Where the CPU has no Pow: the exponents that stay on the NPU."""

    @property
    def is_small(self) -> bool:
        """Its runtime has few operators, and hands over the NPU's own buffers."""
        return self.cpu_operators is not None

    def lacks(self, node: Node) -> Iterator[str]:
        """Name what a node needs, and neither the NPU nor the CPU has."""
        if not self.is_small:
            return
        match node.op:
            case ops.LRN():
                yield Lack("the layer LRN")
            case ops.Power(exponent=exponent) if exponent not in self.exponents:
                yield Lack(f"a power with the exponent {exponent:g}")
            case ops.Resize(size=size) if any(
                after % before for before, after in zip(node.inputs[0].shape[2:], size, strict=True)
            ):
                yield Lack("a resize by a factor that is not whole")


_RV110X_CPU = (
    *("Concat", "DataConvert", "Div", "LayerNorm", "Exp", "Gather", "ReduceL2", "ReduceMax"),
    *("Reshape", "ScatterND", "Softmax"),
)
# The list also gives it the exponents 0.5 and -0.5, but in INT8 the compiler does not.
_RV110X = Npu(float16=False, cpu_operators=_RV110X_CPU, exponents=(1, 2, 3))
_RV110XB = _RV110X._replace(exponents=(1,))

CHIPS = {
    "rk2118": Npu(int8=False, cpu_operators=(), exponents=(1, 2, 3, 0.5, -0.5)),
    **dict.fromkeys(("rk3562", "rk3566", "rk3568", "rk3576", "rk3588"), Npu()),
    "rv1103": _RV110X,
    "rv1103b": _RV110XB,
    "rv1106": _RV110X,
    "rv1106b": _RV110XB,
    "rv1126b": Npu(),
}
