"""Writes a step as NumPy statements."""

from __future__ import annotations

import math
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from ....ir import Shape, ops
from ....ir.shapes import common_shape, resized
from ..constants import Constant, Constants
from ..formulas import MATH
from ..library import called_in
from ..text import digits, one_line
from ..writer import Axes, Setting, Sizes, Writer

_IN_NUMPY = {name: f"np.{name}" for name in (*MATH, "maximum", "minimum")}
_IN_NUMPY |= {"pow": "np.power", "fabs": "np.abs", "erf": "erf"}
_WORTH_FREEING = 2**18  # elements


@dataclass(frozen=True)
class Expression:
    code: str
    shape: Shape

    def __str__(self) -> str:
        return self.code


def literal(number: float) -> str:
    return re.sub("inf|nan", r"np.\g<0>", digits(number))


def in_numpy(formula: str) -> str:
    return re.sub(r"\w+(?=\()", lambda name: _IN_NUMPY.get(name[0], name[0]), formula)


class Statements:
    """The body of a function."""

    def __init__(self) -> None:
        self._lines: list[str] = []
        self._large: set[str] = set()
        self._last_use: dict[str, int] = {}

    def comment(self, lines: Sequence[str]) -> None:
        self._lines += ["", *(f"# {one_line(line)}" for line in lines)]

    def add(self, code: str, made: Sequence[Expression] = ()) -> None:
        self._large.update(x.code for x in made if math.prod(x.shape) >= _WORTH_FREEING)
        used = self._large.intersection(re.findall(r"\w+", code))
        self._last_use.update(dict.fromkeys(sorted(used), len(self._lines)))
        self._lines.append(code)

    def returning(self, code: str) -> list[str]:
        """Finish the body. Each large array is freed after its last use."""
        self.add(f"return {code}")
        lines, dead = [], defaultdict(list)
        for name, number in self._last_use.items():
            dead[number].append(name)
        for number, line in enumerate(self._lines[:-1]):
            lines += [line, f"del {', '.join(dead[number])}"] if dead[number] else [line]
        return [*lines, self._lines[-1]]


class NumPyWriter(Writer[Expression]):
    """Views stay expressions until their node ends. All else is a statement of its own."""

    def __init__(self, constants: Constants, called: set[str]) -> None:
        """``called`` gains the name of each kernel that the statements call."""
        super().__init__(constants)
        self.body, self._called = Statements(), called

    def _assign(self, code: str, *shapes: Shape) -> list[Expression]:
        made = [Expression(self.name(), shape) for shape in shapes]
        self._called |= called_in(code)
        self.body.add(f"{', '.join(map(str, made))} = {code}", made)
        return made

    def finish(self, x: Expression, is_shared: bool) -> Expression:
        return x if x.code.isidentifier() else self._assign(x.code, x.shape)[0]

    def comment(self, lines: Sequence[str]) -> None:
        self.body.comment(lines)

    def load(self, constant: Constant) -> Expression:
        return Expression(constant.name, constant.array.shape)

    def reshape(self, x: Expression, shape: Shape) -> Expression:
        return x if shape == x.shape else Expression(f"{x}.reshape({shape})", shape)

    def transpose(self, x: Expression, order: Shape) -> Expression:
        return Expression(f"{x}.transpose({order})", tuple(x.shape[axis] for axis in order))

    def narrow(self, x: Expression, axis: int, start: int, length: int) -> Expression:
        code = f"{x}[{':, ' * axis}{start}:{start + length}]"
        return Expression(code, resized(x.shape, axis, length))

    def expand(self, x: Expression, shape: Shape) -> Expression:
        return x if shape == x.shape else Expression(f"np.broadcast_to({x}, {shape})", shape)

    def concat(self, parts: Sequence[Expression], axis: int) -> Expression:
        shape = ops.Concat(axis).infer(*(part.shape for part in parts))
        return self._assign(f"np.concatenate([{', '.join(map(str, parts))}], {axis})", shape)[0]

    def pad(self, x: Expression, margins: ops.Margins, value: float) -> Expression:
        code = f'np.pad({x}, {margins}, "constant", constant_values={literal(value)})'
        return self._assign(code, ops.Pad(margins).infer(x.shape))[0]

    def formula(self, template: str, *operands: Expression | float) -> Expression:
        shapes = [x.shape for x in operands if isinstance(x, Expression)]
        texts = [x.code if isinstance(x, Expression) else literal(x) for x in operands]
        code = in_numpy(template).format(*texts)
        return self._assign(code if shapes else f"np.float32({code})", common_shape(*shapes))[0]

    def matmul(self, a: Expression, b: Expression) -> Expression:
        return self._assign(f"{a} @ {b}", ops.MatMul().infer(a.shape, b.shape))[0]

    def calls(
        self, kernel: str, results: Sequence[Shape], *arguments: Expression | Setting
    ) -> list[Expression]:
        texts = [_argument(one) for one in arguments if not isinstance(one, Sizes)]
        return self._assign(f"{kernel}({', '.join(texts)})", *results)

    def lookup(self, table: Expression, ids: Expression) -> Expression:
        return self.call("lookup", ops.Lookup().infer(table.shape, ids.shape), table, ids)


def _argument(argument: Expression | Setting) -> str:
    if isinstance(argument, Axes):
        _, first, last = argument
        return str(first if last is None or last == first else tuple(range(first, last + 1)))
    return str(argument)
