"""Records every ATen operator that touches an activation, however Python called it."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Container, Hashable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any, NoReturn

import torch
from torch import Tensor

from ...diagnostics import Blocker, Cause, ExportError, Origin, Unsupported, cause_of
from ...diagnostics.limits import check_blob
from ...torch_private import DispatchMode, OperatorInfo, has_own_kernels, pointwise_twin
from . import operator_traits as traits
from . import refusals
from .memory import Memory
from .model_state import ModelState
from .scope import Scope
from .shape_prediction import foreseen_shape
from .trace import Constant, Grid, Layout, Node, Symbol, Trace, find, substitute

Args = tuple[Any, ...]
Kwargs = dict[str, Any]
Observer = Callable[[Symbol, Tensor], None]

_PLAIN = {Tensor, torch.nn.Parameter}


class Recorder(DispatchMode):
    """Writes the trace. An operator stays whole if ``rules`` names it, or else is decomposed."""

    def __init__(
        self,
        scope: Scope,
        rules: Container[Hashable],
        state: ModelState,
        keep_branches: bool = False,
        observer: Observer | None = None,
    ) -> None:
        super().__init__()
        self.trace = Trace()
        self.scope = scope
        self.rules = rules
        self.state = state
        self.memory = Memory(self._record, state.before_write)
        self.latest_origin: Origin | None = None
        self.used_threads: Origin | None = None
        """Where the model first started, woke or waited for another thread."""
        self.untrue_answer: Blocker | None = None
        """What to report if an answer that the model gets only in an export changes its values."""
        self.met_subclass = False
        self.met_chance = False
        self.in_kernel = False
        """An observer or a custom operator's own Python is running, which may do as it likes."""
        self._keep_branches = keep_branches
        self._observer = observer
        self._indices = itertools.count()
        self._origin: Origin | None = None
        self._decomposing: list[OperatorInfo] = []

    def start(self, inputs: Sequence[Tensor]) -> Trace:
        """Begin a new trace."""
        self.trace, self.latest_origin = Trace(), None
        self.memory.start_pass()
        self.trace.inputs = [self.new_activation(tensor) for tensor in inputs]
        return self.trace

    def dispatch(self, op: OperatorInfo, args: Args, kwargs: Kwargs) -> Any:
        tensors = list(find(Tensor, (args, kwargs)))
        for cls in set(map(type, tensors)) - _PLAIN:
            self.met_subclass = True
            if has_own_kernels(cls):
                self.give_up(refusals.OWN_KERNELS)
        if torch.is_grad_enabled() and any(tensor.requires_grad for tensor in tensors):
            self.note_untrue_answer("torch.enable_grad", refusals.GRADIENT)  # autograd is bypassed
        if op.name in traits.FILLS:
            self.memory.forget_left_over(args[0])
        if traits.ignores_values(op):
            return self._run_untraced(op, args, kwargs)
        self.notice_outside_work(tensors, only_viewed=op.is_view)
        has_activation = any(map(self.memory.is_activation, tensors))
        if not has_activation and not traits.is_random(op, args, kwargs):
            result = self._run_untraced(op, args, kwargs)
            if not op.is_view or not self.memory.is_alias(result, tensors[0]):
                self.memory.meet(tensors)
                self.state.note_read(tensors)
            return result
        library, _, name = op.name.partition("::")
        call = f"torch.{name}" if library == "aten" else op.name
        with self.scope.in_call(call), self.calling(name) as origin:
            if traits.works_along_batch(op, args, kwargs):
                self.trace.along_batch.append(origin)
            return self._trace(op, args, kwargs)

    @contextmanager
    def calling(self, operator: str) -> Iterator[Origin]:
        """Charge everything that is recorded inside the block to one call of the user's."""
        outer = self._origin
        self._origin = self.latest_origin = outer or self.scope.origin(operator)
        try:
            yield self._origin
        finally:
            self._origin = outer

    def block(self, cause: Cause) -> None:
        with self.calling("operator") as origin:
            self.trace.blockers.append(cause.at(origin))

    def note_untrue_answer(self, call: str, cause: Cause) -> None:
        """Note that PyTorch behaves differently here only because this is an export."""
        if self.untrue_answer is None:
            with self.scope.in_call(call):
                self.untrue_answer = cause.at(self.scope.origin("question"))

    def notice_outside_work(self, tensors: list[Tensor], only_viewed: bool = False) -> None:
        if any(map(self.memory.is_foreign_alias, tensors)):
            self.block(refusals.ESCAPE)
        if not only_viewed and any(map(self.memory.written_unseen, tensors)):
            self.block(refusals.WRITTEN_UNSEEN)
        if self.used_threads and any(map(self.memory.written_by_thread, tensors)):
            self.trace.blockers.append(refusals.OTHER_THREAD.at(self.used_threads))

    def branch(self, cause: Cause = refusals.BRANCH, origin: Origin | None = None) -> None:
        """Note that Python sees a number that varies by call, and may decide anything by it."""
        with self.calling("item") as here:
            if self._keep_branches:
                self.trace.kept_branches.append(origin or here)
            else:
                self.trace.blockers.append(cause.at(origin or here))

    def new_activation(self, tensor: Tensor) -> Symbol:
        if tensor.is_nested or tensor.layout != torch.strided:
            self.give_up(refusals.NOT_DENSE)
        self._check_size(tensor.shape)
        largest = 0
        if tensor.dtype in (torch.int32, torch.int64) and tensor.numel():
            largest = max(abs(int(tensor.max())), abs(int(tensor.min())))
        shape, grid = tuple(tensor.shape), Grid.of(tensor)
        symbol = Symbol(next(self._indices), shape, tensor.dtype, largest, grid)
        self.memory.define(tensor, symbol)
        if self._observer:
            with self.suspended(), self._unwatched():
                self._observer(symbol, tensor)
        return symbol

    def add_node(
        self, key: Hashable, arguments: Any, result: Any, op: OperatorInfo | None = None
    ) -> None:
        """Record a call, given its ``(args, kwargs)`` as read before it ran."""
        assert self._origin is not None
        results = [self.new_activation(tensor) for tensor in find(Tensor, result)]
        args, kwargs = arguments
        self.trace.nodes.append(Node(key, args, kwargs, results, self._origin, op))

    def read(self, nested: Any) -> Any:
        return substitute(Tensor, self.memory.read, nested)

    def before_control_flow(self, name: str) -> None:
        with self.scope.in_call(f"torch.{name}"):
            self.give_up(refusals.CONTROL_FLOW)

    @contextmanager
    def _unwatched(self) -> Iterator[None]:
        outer, self.in_kernel = self.in_kernel, True
        try:
            yield
        finally:
            self.in_kernel = outer

    def _check_size(self, shape: Sequence[int]) -> None:
        try:
            check_blob(shape)
        except Unsupported as error:  # going on could take all the memory there is
            self.give_up(cause_of(error))

    def give_up(self, cause: Cause) -> NoReturn:
        """Refuse now, with what is known so far, because the pass cannot go on."""
        self.block(cause)
        raise ExportError.listing(self.trace.blockers) from None

    def _trace(self, op: OperatorInfo, args: Args, kwargs: Kwargs) -> Any:
        key = self._key(op)
        if torch.Tag.inplace_view in op.tags:  # changes the layout only, which Memory follows
            return op.run(*args, **kwargs)
        if op.name == "aten::copy_":
            return self._copy(*args[:2])
        if not op.is_view:
            self._check_size(foreseen_shape(op, args, kwargs))
        if op.functional is not None and not traits.is_random(op, args, kwargs):
            if (twin := pointwise_twin(op)) and self._can_overwrite(twin, args):
                return self._overwrite(op, twin, args, kwargs)
            return self._compute_then_copy(op, args, kwargs)
        if key in self.rules:
            return self._keep_whole(key, op, args, kwargs)
        if op.composite is not None:
            with self.active():
                return op.composite(*args, **kwargs)
        if op.is_view and op.name not in traits.REINTERPRETING_VIEWS:
            result = op.run(*args, **kwargs)
            self.read(result)
            return result
        if op.decomposition is not None and not op.written and op not in self._decomposing:
            return self._decompose(op, args, kwargs)
        return self._keep_whole(key, op, args, kwargs)

    def _key(self, op: OperatorInfo) -> str:
        return op.overload if op.overload in self.rules else op.name

    def _keep_whole(self, key: Hashable, op: OperatorInfo, args: Args, kwargs: Kwargs) -> Any:
        if traits.shape_depends_on_data(op, args, kwargs, self.memory.is_activation, self.rules):
            self.block(refusals.DYNAMIC_SHAPE)  # even if unused: Python may have read the shape
        arguments = self.read((args, kwargs))
        written = self._prepare_writes(op, args, kwargs)
        with self._unwatched():
            result = op.run(*args, **kwargs)
        if isinstance(result, (bool, int, float, complex)):
            self.branch()
        if op.written and key not in self.rules:
            for tensor in written:
                self.memory.write(tensor, self._record(op.name, arguments, Layout.of(tensor), op))
        self.add_node(key, arguments, result, op)
        return result

    def _decompose(self, op: OperatorInfo, args: Args, kwargs: Kwargs) -> Any:
        assert op.decomposition is not None
        equivalent: Any = NotImplemented
        self._decomposing.append(op)
        try:
            with suppress(NotImplementedError, RuntimeError, AssertionError), self.active():
                equivalent = op.decomposition(*args, **kwargs)
        finally:
            self._decomposing.pop()
        # The model goes on with the real result, whose strides and rounding it may rely on.
        result = op.run(*args, **kwargs)
        real, twins = list(find(Tensor, result)), list(find(Tensor, equivalent))
        if not real or [t.shape for t in real] != [t.shape for t in twins]:
            return self._keep_whole(op.name, op, args, kwargs)
        for tensor, value in zip(real, self.read(twins), strict=True):
            if isinstance(value, Symbol):
                self.memory.define(tensor, value)
            else:
                self.memory.define_constant(tensor, blank=False)
        return result

    def _can_overwrite(self, twin: OperatorInfo, args: Args) -> bool:
        plain = all(type(x) is Tensor and x.dtype == torch.float32 for x in find(Tensor, args))
        whole = plain and self.memory.is_activation(args[0]) and args[0].is_contiguous()
        return whole and self._key(twin) in self.rules

    def _overwrite(self, op: OperatorInfo, twin: OperatorInfo, args: Args, kwargs: Kwargs) -> Any:
        """Run ``x.relu_()`` as it is, and record ``relu(x)``. That spares a tensor and a copy."""
        arguments = self.read((args, kwargs))
        self.memory.before_write(args[0])
        result = op.run(*args, **kwargs)
        self.add_node(self._key(twin), arguments, result, twin)
        self.memory.write(result, self.trace.nodes[-1].results[0])
        return result

    def _compute_then_copy(self, op: OperatorInfo, args: Args, kwargs: Kwargs) -> Any:
        """Run ``x.relu_()`` as ``x.copy_(relu(x))``, and ``out=`` forms alike."""
        assert op.functional is not None
        arguments = op.arguments(args, kwargs)
        destinations = [arguments[name] for name in op.written]
        with self.active():
            result = op.functional(*args, **{k: kwargs[k] for k in kwargs if k not in op.written})
        for tensor, value in zip(find(Tensor, destinations), find(Tensor, result), strict=False):
            if tensor.shape != value.shape:
                tensor.resize_(value.shape)
            self._copy(tensor, value)
        if isinstance(destinations[0], list):
            return None
        return destinations[0] if isinstance(result, Tensor) else tuple(destinations)

    def _copy(self, destination: Tensor, source: Tensor) -> Tensor:
        if destination.numel():
            if traits.is_expanded(destination):
                self.give_up(refusals.OVERLAPPING_WRITE)
            if (source.shape, source.dtype) != (destination.shape, destination.dtype):
                with self.active():
                    source = source.to(destination.dtype).expand(destination.shape)
            value = self.memory.read(source)
            if isinstance(value, Constant):
                self.state.note_read([source])
                value = Constant(source.clone())
            self.memory.before_write(destination)
            self.memory.write(destination, value)
        return destination.copy_(source)

    def _run_untraced(self, op: OperatorInfo, args: Args, kwargs: Kwargs) -> Any:
        self._prepare_writes(op, args, kwargs)
        result = op.run(*args, **kwargs)
        if op.name in traits.UNINITIALISED and result.layout == torch.strided:
            result.untyped_storage().fill_(0)  # or leftovers could reach the files
        # Some views, such as reshape and to, may also copy.
        copied = op.is_view and not self.memory.is_alias(result, args[0])
        if copied or not (op.is_view or op.written) or op.name == "aten::lift_fresh":
            for tensor in find(Tensor, result):
                self.memory.define_constant(tensor, blank=op.name in traits.BLANK)
        return result

    def _prepare_writes(self, op: OperatorInfo, args: Args, kwargs: Kwargs) -> list[Tensor]:
        written = traits.written_tensors(op, args, kwargs)
        for tensor in written:
            self.memory.before_write(tensor)
        return written

    def _record(
        self, key: str, args: Args, layout: Layout, op: OperatorInfo | None = None
    ) -> Symbol:
        symbol = Symbol(next(self._indices), layout.shape, layout.dtype)
        with self.calling("view") as origin:
            self.trace.nodes.append(Node(key, args, {}, [symbol], origin, op))
        return symbol
