"""Writes a step as C statements."""

from __future__ import annotations

import math
from collections.abc import Sequence

from ....ir import Shape, ops
from ....ir.shapes import common_shape, split_sizes
from ..constants import Constant, Constants
from ..writer import Axes, Setting, Sizes, Writer
from .body import Body
from .syntax import array, in_float, literal
from .views import View, loops, merged_axes


class CWriter(Writer[View]):
    """Reshaping, transposing, slicing and broadcasting make views, which need no code."""

    def __init__(self, constants: Constants) -> None:
        super().__init__(constants)
        self.body = Body()

    def comment(self, lines: Sequence[str]) -> None:
        self.body.comment(lines)

    def load(self, constant: Constant) -> View:
        name = constant.name if constant.offset is None else f"constants->{constant.name}"
        return View.new(name, constant.array.shape, is_given=True)

    def reshape(self, x: View, shape: Shape) -> View:
        try:
            return x.changed(lambda layout: layout.view(shape))
        except RuntimeError:  # no strides give this shape
            return self.reshape(self._dense(x), shape)

    def transpose(self, x: View, order: Shape) -> View:
        return x.changed(lambda layout: layout.permute(order))

    def narrow(self, x: View, axis: int, start: int, length: int) -> View:
        return x.changed(lambda layout: layout.narrow(axis, start, length))

    def expand(self, x: View, shape: Shape) -> View:
        return x.changed(lambda layout: layout.expand(shape))

    def concat(self, parts: Sequence[View], axis: int) -> View:
        result, start = self._new(ops.Concat(axis).infer(*(part.shape for part in parts))), 0
        for part in parts:
            self.copy(self.narrow(result, axis, start, part.shape[axis]), part)
            start += part.shape[axis]
        return result

    def pad(self, x: View, margins: ops.Margins, value: float) -> View:
        result = inside = self._new(ops.Pad(margins).infer(x.shape))
        self._assign(result, "{}", [value])
        for axis, (before, _) in enumerate(margins):
            inside = self.narrow(inside, axis, before, x.shape[axis])
        self.copy(inside, x)
        return result

    def formula(self, template: str, *operands: View | float) -> View:
        result = self._new(common_shape(*(x.shape for x in operands if isinstance(x, View))))
        self._assign(result, in_float(template), operands)
        return result

    def matmul(self, a: View, b: View) -> View:
        a, b = self._dense(a), self._dense(b)
        result = self._new(ops.MatMul().infer(a.shape, b.shape))
        corners = [x.changed(lambda layout: layout[..., 0, 0]) for x in (result, a, b)]
        call = f"matmul(&{{}}, &{{}}, &{{}}, {a.shape[-2]}, {a.shape[-1]}, {b.shape[-1]});"
        self.body.add(loops(merged_axes(result.shape[:-2], corners), corners, call.format), corners)
        return result

    def calls(
        self, kernel: str, results: Sequence[Shape], *arguments: View | Setting
    ) -> list[View]:
        return self._call(kernel + "({});", results, arguments)

    def lookup(self, table: View, ids: View) -> View:
        sizes = Sizes([table.shape[0], math.prod(table.shape[1:]), math.prod(ids.shape)])
        shape = ops.Lookup().infer(table.shape, ids.shape)
        checked = "if (!lookup({})) return HOST_BAD_INDEX;"
        return self._call(checked, [shape], [table, ids, sizes])[0]

    def copy(self, target: View, x: View) -> None:
        views = [target, x]
        axes = merged_axes(target.shape, views)
        if axes and axes[-1].strides == (1, 1):
            call = f"memcpy(&{{}}, &{{}}, {axes[-1].size} * sizeof(float));"
            self.body.add(loops(axes[:-1], views, call.format), views)
        else:
            self._assign(target, "{}", [x])

    def deliver(self, x: View, address: str) -> None:
        """Put an array at this address. If it is a whole buffer, it is computed there."""
        is_whole = x.is_dense and x.layout.numel() == x.buffer.size
        if is_whole and not x.buffer.is_given and x.buffer not in self.body.homes:
            self.body.homes[x.buffer] = address
        else:
            self.copy(View.new(address, x.shape, is_given=True), x)

    def _new(self, shape: Shape) -> View:
        return View.new(self.name(), shape)

    def _dense(self, x: View) -> View:
        if x.is_dense:
            return x
        self.copy(dense := View.new(self.name("dense"), x.shape), x)
        return dense

    def _assign(self, target: View, template: str, operands: Sequence[View | float]) -> None:
        views = [target, *(x for x in operands if isinstance(x, View))]

        def statement(result: str, *elements: str) -> str:
            remaining = iter(elements)
            texts = [next(remaining) if isinstance(x, View) else literal(x) for x in operands]
            return f"{result} = {template.format(*texts)};"

        self.body.add(loops(merged_axes(target.shape, views), views, statement), views)

    def _call(
        self, template: str, results: Sequence[Shape], arguments: Sequence[View | Setting]
    ) -> list[View]:
        given = [self._dense(one) if isinstance(one, View) else one for one in arguments]
        made = [self._new(shape) for shape in results]
        call = template.format(", ".join(map(_argument, [*made, *given])))
        self.body.add([call], [one for one in (*made, *given) if isinstance(one, View)])
        return made


def _argument(argument: View | Setting) -> str:
    if isinstance(argument, View):
        return argument.pointer
    if isinstance(argument, Axes):
        return _argument(Sizes(split_sizes(*argument)))
    if isinstance(argument, Sizes):
        return ", ".join(map(_argument, argument.sizes))
    if isinstance(argument, tuple):
        return array("int", argument)
    return "NULL" if argument is None else str(argument)
