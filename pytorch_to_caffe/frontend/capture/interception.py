"""Installs the ``Rp`` wrappers for a pass. Those here name calls and hand them to converters."""

from __future__ import annotations

import functools
import sys
import threading
import types
from collections.abc import Collection, Hashable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from .answers import answer_patches, compiler_off
from .escapes import escape_patches
from .opaque_calls import hand_over
from .recorder import Recorder
from .running import has_activation, recorder_for, recorders
from .wrappers import Patch, Raw, Rp, patched

# Never __getitem__ or __setitem__: CPython would treat tensors as sequences from then on.
_BINARY = ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "matmul", "and", "or", "xor")
_TENSOR_OPERATORS = (
    *(f"__{side}{name}__" for name in _BINARY for side in ("", "r", "i")),
    *(f"__{name}__" for name in ("neg", "abs", "invert", "lt", "le", "gt", "ge")),
)


@contextmanager
def intercepting(
    recorder: Recorder, functions: Collection[Hashable], wrap_functions: bool = True
) -> Iterator[None]:
    """Patch PyTorch, and the user's ``functions`` that have converters, for this thread's pass.

    Without ``wrap_functions``, the wrappers that only name calls are left out.
    """
    thread = threading.get_ident()
    calls: list[Patch] = [
        (owner, name, functools.partial(_call, f"{prefix}.{name}"))
        for owner, prefix, name, function in _named_functions()
        if wrap_functions or function in functions
    ]
    calls += [(torch.nn.Module, "__call__", _call_module), *_function_patches(functions)]
    try:
        recorders[thread] = recorder
        with compiler_off(), patched([*calls, *escape_patches(), *answer_patches()]):
            yield
    finally:
        del recorders[thread]


def wrapped_names(functions: Iterable[Any]) -> set[str]:
    """Return the names under which any of these functions is wrapped during a pass."""
    held = set(map(id, functions))
    return {
        name
        for _, _, name, function in _named_functions()
        if id(function.raw if type(function) is Rp else function) in held
    }


def _named_functions() -> Iterator[tuple[Any, str, str, Any]]:
    for name, function in list(vars(F).items()):
        if not name.startswith("_") and _is_functional(name, function):
            yield F, "F", name, function
    for name in _TENSOR_OPERATORS:
        if hasattr(Tensor, name):
            yield Tensor, "Tensor", name, getattr(Tensor, name)


def _is_functional(name: str, function: object) -> bool:
    classes = (types.FunctionType, types.BuiltinFunctionType, Rp)
    helpers = ("torch_function", "boolean_dispatch", "assert_")
    return isinstance(function, classes) and not any(helper in name for helper in helpers)


def _function_patches(functions: Iterable[Hashable]) -> Iterator[Patch]:
    """Patch every module-level name of each function, since ``from m import f`` makes more."""
    wanted = set()
    for function in functions:
        if isinstance(function, type):
            yield function, "apply", functools.partial(_call, f"{function.__name__}.apply")
        elif getattr(function, "__module__", None) != F.__name__:
            wanted.add(id(function))
    for module in list(sys.modules.values()) if wanted else []:
        if type(module) is types.ModuleType:
            for name, value in list(vars(module).items()):
                if id(value.raw if type(value) is Rp else value) in wanted:
                    yield module, name, functools.partial(_call, name)


def _call(call: str, raw: Raw, /, *args: Any, **kwargs: Any) -> Any:
    recorder = recorder_for((args, kwargs))
    if recorder is None:
        return raw(*args, **kwargs)
    owner = getattr(raw, "__self__", None)
    key = owner if isinstance(owner, type) else raw  # an autograd.Function goes by its class
    with recorder.scope.in_call(call):
        if key in recorder.rules and has_activation(recorder, (args, kwargs)):
            return hand_over(recorder, key, raw, args, kwargs)
        return raw(*args, **kwargs)


def _call_module(raw: Raw, module: torch.nn.Module, /, *args: Any, **kwargs: Any) -> Any:
    recorder = recorder_for((args, kwargs))
    if recorder is None:
        return raw(module, *args, **kwargs)
    cls: Any = type(module)
    with recorder.scope.in_module(module):
        # Not subclasses: they may compute something else.
        if cls in recorder.rules and has_activation(recorder, (args, kwargs)):
            with recorder.scope.in_call(cls.__name__):
                return hand_over(recorder, cls, raw, (module, *args), kwargs)
        return raw(module, *args, **kwargs)
