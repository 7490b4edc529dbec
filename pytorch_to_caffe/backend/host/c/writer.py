"""Writes a step as C statements."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

from ....ir import Shape, ops
from ....ir.shapes import common_shape, split_sizes
from ..constants import Constant, Constants
from ..text import indented
from ..writer import Axes, Setting, Sizes, Writer
from .body import Body
from .syntax import array, in_float, literal
from .views import Array, Formula, View, as_formula, loops, memory_order, merged_axes

_LONGEST_FORMULA = 400  # characters
_MOST_SUMS = 4096  # on the stack


class CWriter(Writer[Array]):
    """Reshaping, transposing, slicing and broadcasting make views, which need no code.

    A formula is computed only where its elements are needed, so a chain of them is one loop.
    """

    def __init__(self, constants: Constants) -> None:
        super().__init__(constants)
        self.body = Body()

    def comment(self, lines: Sequence[str]) -> None:
        self.body.comment(lines)

    def finish(self, x: Array, is_shared: bool) -> Array:
        return self.stored(x) if is_shared and as_formula(x).is_costly else x

    def load(self, constant: Constant) -> View:
        name = constant.name if constant.offset is None else f"constants->{constant.name}"
        return View.new(name, constant.array.shape, is_given=True)

    def reshape(self, x: Array, shape: Shape) -> Array:
        try:
            return x.changed(lambda layout: layout.view(shape))
        except RuntimeError:  # no strides give this shape
            return self.reshape(self.dense(x), shape)

    def transpose(self, x: Array, order: Shape) -> Array:
        return x.changed(lambda layout: layout.permute(order))

    def narrow(self, x: Array, axis: int, start: int, length: int) -> Array:
        return x.changed(lambda layout: layout.narrow(axis, start, length))

    def expand(self, x: Array, shape: Shape) -> Array:
        if math.prod(shape) > math.prod(x.shape) and as_formula(x).views:
            x = self.stored(x)  # or each repeat would compute it again
        return x.changed(lambda layout: layout.expand(shape))

    def concat(self, parts: Sequence[Array], axis: int) -> View:
        result, start = self._new(ops.Concat(axis).infer(*(part.shape for part in parts))), 0
        for part in parts:
            self.copy(_narrowed(result, axis, start, part.shape[axis]), part)
            start += part.shape[axis]
        return result

    def pad(self, x: Array, margins: ops.Margins, value: float) -> View:
        result = inside = self._new(ops.Pad(margins).infer(x.shape))
        self.copy(result, Formula(literal(value), (), result.shape))
        for axis, (before, _) in enumerate(margins):
            inside = _narrowed(inside, axis, before, x.shape[axis])
        self.copy(inside, x)
        return result

    def formula(self, template: str, *operands: Array | float) -> Formula:
        shape = common_shape(*(x.shape for x in operands if isinstance(x, View | Formula)))
        views, texts = list[View](), []
        for number, x in enumerate(operands):
            if not isinstance(x, View | Formula):
                texts.append(literal(x))
                continue
            is_long = len(as_formula(x).template) > _LONGEST_FORMULA
            x = self.finish(self.stored(x) if is_long else x, template.count(f"{{{number}}}") > 1)
            inner = as_formula(self.expand(x, shape))
            text = inner.template.format(
                *(f"{{{len(views) + n}}}" for n in range(len(inner.views)))
            )
            texts.append(text if inner.template == "{0}" else f"({text})")
            views += inner.views
        return Formula(in_float(template).format(*texts), tuple(views), shape)

    def matmul(self, a: Array, b: Array) -> View:
        a, b = self.dense(a), self.dense(b)
        result = self._new(ops.MatMul().infer(a.shape, b.shape))
        corners = [x.changed(lambda layout: layout[..., 0, 0]) for x in (result, a, b)]
        call = f"matmul(&{{}}, &{{}}, &{{}}, {a.shape[-2]}, {a.shape[-1]}, {b.shape[-1]});"
        self.body.add(loops(merged_axes(result.shape[:-2], corners), corners, call.format), corners)
        return result

    def calls(
        self, kernel: str, results: Sequence[Shape], *arguments: Array | Setting
    ) -> list[Array]:
        x = arguments[0]
        is_sum = kernel in ("sum_over", "mean_over") and math.prod(results[0]) <= _MOST_SUMS
        if is_sum and isinstance(x, Formula) and x.views:
            return [self._sums(x, results[0], is_mean=kernel == "mean_over")]
        return self._call(kernel + "({});", results, arguments)

    def lookup(self, table: Array, ids: Array) -> Array:
        sizes = Sizes([table.shape[0], math.prod(table.shape[1:]), math.prod(ids.shape)])
        shape = ops.Lookup().infer(table.shape, ids.shape)
        checked = "if (!lookup({})) return HOST_BAD_INDEX;"
        return self._call(checked, [shape], [table, ids, sizes])[0]

    def copy(self, target: View, x: Array) -> None:
        """Compute an array into a view, in the order of that view's memory."""
        formula, order = as_formula(x), memory_order(target)
        views = [view.changed(lambda t: t.permute(order)) for view in (target, *formula.views)]
        axes = merged_axes(views[0].shape, views)
        is_plain = formula.template == "{0}" and target.buffer.holds_floats
        if is_plain and axes and axes[-1].strides == (1, 1):
            call = f"memcpy(&{{}}, &{{}}, {axes[-1].size} * sizeof(float));"
            self.body.add(loops(axes[:-1], views, call.format), views)
        else:
            self.body.add(loops(axes, views, _statement("=", formula)), views)

    def deliver(self, x: Array, address: str) -> None:
        """Put an array at this address. If it is a whole buffer, it is computed there."""
        if isinstance(x, View) and x.is_whole and x.buffer not in self.body.homes:
            self.body.homes[x.buffer] = address
        else:
            self.copy(View.new(address, x.shape, is_given=True), x)

    def stored(self, x: Array) -> View:
        """Give an array in memory. A formula keeps the order of its largest view."""
        if isinstance(x, View):
            return x
        order = memory_order(_leading(x)) if x.views else None
        self.copy(result := View.new(self.name(), x.shape, order=order), x)
        return result

    def dense(self, x: Array) -> View:
        if isinstance(x, View) and x.is_dense:
            return x
        self.copy(dense := View.new(self.name("dense"), x.shape), x)
        return dense

    def _new(self, shape: Shape) -> View:
        return View.new(self.name(), shape)

    def _sums(self, x: Formula, shape: Shape, is_mean: bool) -> View:
        """Add up a formula's elements as they lie in memory, without storing them."""
        result, sums = self._new(shape), View.new("sums", shape, is_given=True)
        order, count = memory_order(_leading(x)), math.prod(shape)
        views = [v.changed(lambda t: t.expand(x.shape).permute(order)) for v in (sums, *x.views)]
        divisor = math.prod(x.shape) // count if is_mean else 1
        lines = [
            f"double sums[{count}] = {{0.0}};",
            *loops(merged_axes(views[0].shape, views), views, _statement("+=", x)),
            f"for (int i = 0; i < {count}; i++)",
            f"    {result.buffer.name}[i] = (float)(sums[i] / {divisor});",
        ]
        self.body.add(["{", *indented(lines), "}"], [result, *x.views])
        return result

    def _call(
        self, template: str, results: Sequence[Shape], arguments: Sequence[Array | Setting]
    ) -> list[Array]:
        given = [self.dense(one) if isinstance(one, View | Formula) else one for one in arguments]
        made = [self._new(shape) for shape in results]
        call = template.format(", ".join(map(_argument, [*made, *given])))
        self.body.add([call], [one for one in (*made, *given) if isinstance(one, View)])
        return list(made)


def _narrowed(x: View, axis: int, start: int, length: int) -> View:
    return x.changed(lambda layout: layout.narrow(axis, start, length))


def _leading(x: Formula) -> View:
    """Find the view that is broadcast least."""
    return min(x.views, key=lambda view: view.layout.stride().count(0))


def _statement(operator: str, formula: Formula) -> Callable[..., str]:
    return lambda result, *elements: f"{result} {operator} {formula.template.format(*elements)};"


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
