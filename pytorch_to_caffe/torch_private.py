"""Every use of PyTorch's private names, so that a new release breaks this file or none."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypeAlias

import torch
from torch._decomp import decomposition_table
from torch._ops import OpOverload, OpOverloadPacket
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_flatten, tree_map, tree_unflatten  # noqa: F401

Operator: TypeAlias = Any

_COMPOSITE = torch._C.DispatchKey.CompositeImplicitAutograd


class DispatchMode(TorchDispatchMode):
    """Sees every ATen operator that runs on this thread inside ``active()``."""

    supports_higher_order_operators = True
    _failure: BaseException | None = None  # of the latest operator

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # the default imports torch._dynamo, which takes over a second

    def __torch_dispatch__(
        self, func: Operator, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        self._failure = None
        try:
            if not isinstance(func, OpOverload):
                self.before_control_flow(func.name())
                return func(*args, **kwargs or {})
            with plain_tensors():
                return self.dispatch(describe(func), args, kwargs or {})
        except BaseException as error:
            self._failure = error
            raise

    def before_control_flow(self, name: str) -> None:
        """Hear that an operator that takes functions, such as ``torch.cond``, will run unseen."""

    def dispatch(self, op: OperatorInfo, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        raise NotImplementedError

    @contextmanager
    def active(self) -> Iterator[None]:
        # `with mode:` also saves and restores process-wide flags, which two threads would corrupt.
        depth = torch._C._len_torch_dispatch_stack()
        try:
            torch._C._push_on_torch_dispatch_stack(self)
            yield
        except RuntimeError as error:
            # TorchScript drops the type and the message of whatever a mode raises.
            if self._failure is None or "TorchScript interpreter" not in str(error):
                raise
            raise self._failure.with_traceback(error.__traceback__) from error
        finally:
            self._failure = None
            while torch._C._len_torch_dispatch_stack() > depth:  # Ctrl-C may have left an inner one
                torch._C._pop_torch_dispatch_stack(None)

    def suspended(self) -> Any:
        return torch._C._DisableTorchDispatch()


@contextmanager
def whole_operators() -> Iterator[None]:
    """Make a dispatch mode see ``linear`` and ``lstm``, not their pieces.

    ``inference_mode`` does so too, but tensors that a model caches under it cannot be trained.
    """
    with torch.no_grad(), torch._C._AutoDispatchBelowAutograd():
        yield


def plain_tensors() -> Any:
    """Keep subclasses' ``__torch_function__`` from running inside the block."""
    return torch._C.DisableTorchFunctionSubclass()


def has_storage(tensor: torch.Tensor) -> bool:
    """Whether a tensor is a plain array in memory."""
    is_subclass = type(tensor) not in (torch.Tensor, torch.nn.Parameter)
    if is_subclass and torch.nn.parameter.is_lazy(tensor):
        return False
    return tensor.layout == torch.strided and not tensor.is_nested and torch._C._has_storage(tensor)


def has_own_kernels(cls: type[torch.Tensor]) -> bool:
    """Whether a tensor subclass decides what ATen's operators do."""
    return cls.__torch_dispatch__ is not torch._C._disabled_torch_dispatch_impl


def tree_children(nested: Any) -> list[Any] | None:
    """Open one level of a container that PyTorch knows. Return None for a leaf."""
    key = id(nested)
    leaves, spec = tree_flatten(nested, is_leaf=lambda item: id(item) != key)
    children = leaves.copy()
    leaves.clear()  # PyTorch may keep the list in a cycle, and activations with it
    return None if spec.is_leaf() else children


def gradient_engine() -> tuple[Any, str]:
    """Name the function that ``autograd.grad`` and ``backward`` both end in."""
    return torch.autograd, "_engine_run_backward"


def storage_movers() -> list[tuple[Any, str]]:
    """Name the methods that move a storage into shared memory."""
    return [(torch.UntypedStorage, name) for name in ("_share_fd_cpu_", "_share_filename_cpu_")]


def compiler_switches() -> list[tuple[Any, str]]:
    """Name the functions that make compiled code run eagerly, if they return None."""
    frames = sys.modules.get("torch._dynamo.eval_frame")
    return [(frames, "_callback_from_stance")] if frames else []


def registered_children(module: torch.nn.Module) -> list[tuple[str, torch.nn.Module | None]]:
    """List a module's children. Unlike ``named_children``, keep one that is there twice."""
    return list(module._modules.items())


def registered_weights(module: torch.nn.Module) -> list[tuple[str, torch.Tensor]]:
    """List a module's own parameters and buffers, several times faster than the public way."""
    named = [*module._parameters.items(), *module._buffers.items()]
    return [(name, weight) for name, weight in named if weight is not None]


def uncompiled(model: torch.nn.Module) -> torch.nn.Module:
    """Return the module inside a ``torch.compile`` wrapper, or the model itself."""
    return dict(model.named_children()).get("_orig_mod", model)


def operator_name(candidate: object) -> str | None:
    """Name an operator, as ``aten::relu`` or ``aten::max.dim``. Return None for anything else."""
    candidate = getattr(candidate, "_opoverload", candidate)  # a torch.library.custom_op
    if isinstance(candidate, OpOverload):
        return candidate.name()
    return candidate._qualified_op_name if isinstance(candidate, OpOverloadPacket) else None


@dataclass(frozen=True, eq=False)
class OperatorInfo:
    """What capture needs to know about one overload of an operator."""

    run: Operator
    name: str  # aten::max
    overload: str  # aten::max.dim
    parameters: tuple[str, ...]
    defaults: dict[str, Any]
    written: tuple[str, ...]
    is_view: bool
    composite: Callable[..., Any] | None
    """The operator's own implementation, where that only calls other operators."""
    decomposition: Callable[..., Any] | None
    """PyTorch's equivalent in other operators, for one that has a kernel."""
    functional: Operator | None
    """For an in-place or ``out=`` form, the operator that returns its result instead."""
    tags: frozenset[Any]

    def arguments(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
        return {**self.defaults, **dict(zip(self.parameters, args, strict=False)), **kwargs}


@functools.cache
def describe(op: Operator) -> OperatorInfo:
    schema = op._schema
    written = tuple(a.name for a in schema.arguments if a.alias_info and a.alias_info.is_write)
    return OperatorInfo(
        run=op,
        name=schema.name,
        overload=op.name(),
        parameters=tuple(a.name for a in schema.arguments),
        defaults={a.name: a.default_value for a in schema.arguments if a.has_default_value()},
        written=written,
        is_view=op.is_view,
        composite=_composite(op),
        decomposition=decomposition_table.get(op),
        functional=_functional(op) if written else None,
        tags=frozenset(op.tags),
    )


@functools.cache
def pointwise_twin(op: OperatorInfo) -> OperatorInfo | None:
    """Find the overload that returns what an in-place pointwise operator writes."""
    if torch.Tag.pointwise not in op.tags or op.written != op.parameters[:1]:
        return None
    twin = getattr(op.functional, op.run._overloadname, None)
    return describe(twin) if twin and describe(twin).parameters == op.parameters else None


def _composite(op: Operator) -> Callable[..., Any] | None:
    if op.namespace == "prims":  # decompositions end in these, and each is written in ATen
        return getattr(op, "impl_aten", None)
    name = op.name()
    if torch._C._dispatch_has_kernel(name) and op.has_kernel_for_dispatch_key(_COMPOSITE):
        has_own_kernel = torch._C._dispatch_has_kernel_for_dispatch_key(name, "CPU")
        in_cpp = torch._C._dispatch_has_kernel_for_dispatch_key(name, _COMPOSITE)
        if in_cpp and not has_own_kernel:
            return functools.partial(op._op_dk, _COMPOSITE)
    return None


def _functional(op: Operator) -> Operator | None:
    name = op.overloadpacket.__name__
    if not any(a.is_out for a in op._schema.arguments):
        if not name.endswith("_"):
            return None
        name = f"__{name[3:]}" if name.startswith("__i") else name[:-1]
    return getattr(getattr(torch.ops, op.namespace), name, None)
