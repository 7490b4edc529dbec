"""What the ``Rp`` wrappers do: name calls, hand them to converters, and notice escapes."""

from __future__ import annotations

import functools
import sys
import threading
import types
from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from . import refusals
from .opaque_calls import hand_over
from .recorder import Recorder
from .torch_private import compiler_switches
from .trace import find
from .wrappers import Patch, Rp, patched

Raw = Callable[..., Any]

# Never __getitem__ or __setitem__: CPython would treat tensors as sequences from then on.
_BINARY = ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "matmul", "and", "or", "xor")
_TENSOR_OPERATORS = (
    *(f"__{side}{name}__" for name in _BINARY for side in ("", "r", "i")),
    *(f"__{name}__" for name in ("neg", "abs", "invert", "lt", "le", "gt", "ge")),
)
_NUMBER_ESCAPES = ("item", "__bool__", "__int__", "__float__", "__index__", "__complex__")
_BULK_ESCAPES = ("numpy", "tolist", "__array__", "__dlpack__", "__reduce_ex__", "apply_", "map_")

_recorders: dict[int, Recorder | None] = {}  # by thread; None for a pass that records nothing


@contextmanager
def intercepting(recorder: Recorder | None, functions: Iterable[Hashable] = ()) -> Iterator[None]:
    """Patch PyTorch, and the user's ``functions`` that have converters, for this thread's pass."""
    thread = threading.get_ident()
    try:
        _recorders[thread] = recorder
        with patched([*_torch_patches(), *_function_patches(functions)]):
            yield
    finally:
        del _recorders[thread]


def _torch_patches() -> Iterator[Patch]:
    for name, function in list(vars(F).items()):
        if not name.startswith("_") and _is_functional(name, function):
            yield F, name, functools.partial(_call, f"F.{name}")
    replacements: list[tuple[tuple[str, ...], Raw]] = [
        (_TENSOR_OPERATORS, _call),
        (_NUMBER_ESCAPES, _number_escape),
        (_BULK_ESCAPES, _bulk_escape),
        (("__repr__", "__format__"), _print),
        (("__deepcopy__",), _deepcopy),
    ]
    for names, replace in replacements:
        for name in names:
            if hasattr(Tensor, name):
                yield Tensor, name, functools.partial(replace, f"Tensor.{name}")
    yield torch.nn.Module, "__call__", _call_module
    # The fused attention kernels are opaque, and give other values at padded positions.
    yield torch.backends.mha, "get_fastpath_enabled", functools.partial(_answer, False)
    # Compiled code would compute behind the recorder's back.
    for owner, name in compiler_switches():
        yield owner, name, functools.partial(_answer, None)
    yield torch, "compile", _compile
    # Told this, libraries such as transformers skip shortcuts that depend on a mask's values.
    for name in ("is_compiling", "is_exporting"):
        if hasattr(torch.compiler, name):
            yield torch.compiler, name, functools.partial(_is_recording, name)


def _is_functional(name: str, function: object) -> bool:
    kinds = (types.FunctionType, types.BuiltinFunctionType, Rp)
    helpers = ("torch_function", "boolean_dispatch", "assert_")
    return isinstance(function, kinds) and not any(helper in name for helper in helpers)


def _function_patches(functions: Iterable[Hashable]) -> Iterator[Patch]:
    """Every module-level name of each function, since ``from m import f`` makes more of them."""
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


def _recorder_for(arguments: Any) -> Recorder | None:
    """This thread's recorder. A pass on another thread is told if its activations strayed here."""
    recorder = _recorders.get(threading.get_ident())
    if recorder is None:
        for other in filter(None, list(_recorders.values())):
            if _has_activation(other, arguments):
                other.block(refusals.OTHER_THREAD)
    return None if recorder is None or recorder.in_kernel else recorder


def _has_activation(recorder: Recorder, arguments: Any) -> bool:
    return any(map(recorder.memory.is_activation, find(Tensor, arguments)))


def _call(spelling: str, raw: Raw, /, *args: Any, **kwargs: Any) -> Any:
    recorder = _recorder_for((args, kwargs))
    if recorder is None:
        return raw(*args, **kwargs)
    owner = getattr(raw, "__self__", None)
    key = owner if isinstance(owner, type) else raw  # an autograd.Function goes by its class
    with recorder.scope.in_call(spelling):
        if key in recorder.rules and _has_activation(recorder, (args, kwargs)):
            return hand_over(recorder, key, raw, args, kwargs)
        return raw(*args, **kwargs)


def _call_module(raw: Raw, module: torch.nn.Module, /, *args: Any, **kwargs: Any) -> Any:
    recorder = _recorder_for((args, kwargs))
    if recorder is None:
        return raw(module, *args, **kwargs)
    kind: Any = type(module)
    with recorder.scope.in_module(module):
        # Not subclasses: they may compute something else.
        if kind in recorder.rules and _has_activation(recorder, (args, kwargs)):
            with recorder.scope.in_call(kind.__name__):
                return hand_over(recorder, kind, raw, (module, *args), kwargs)
        return raw(module, *args, **kwargs)


def _number_escape(spelling: str, raw: Raw, tensor: Tensor, /) -> Any:
    recorder = _recorder_for(tensor)
    if recorder is None or not recorder.memory.is_activation(tensor):
        return raw(tensor)
    with recorder.suspended(), recorder.scope.in_call(spelling):
        number = raw(tensor.clone())
        recorder.branch()
        return number


def _bulk_escape(spelling: str, raw: Raw, tensor: Tensor, /, *args: Any, **kwargs: Any) -> Any:
    recorder = _recorder_for((tensor, args))
    if recorder is None:
        return raw(tensor, *args, **kwargs)
    with recorder.scope.in_call(spelling):
        if _has_activation(recorder, (tensor, args)):
            recorder.block(refusals.ESCAPE)
        return raw(tensor, *args, **kwargs)


def _print(_: str, raw: Raw, tensor: Tensor, /, *args: Any, **kwargs: Any) -> Any:
    recorder = _recorders.get(threading.get_ident())
    if not any(other and other.memory.is_activation(tensor) for other in list(_recorders.values())):
        return raw(tensor, *args, **kwargs)
    if recorder is None:
        return raw(tensor.clone(), *args, **kwargs)
    with recorder.suspended():
        return raw(tensor.clone(), *args, **kwargs)


def _deepcopy(_: str, raw: Raw, tensor: Tensor, memo: Any, /) -> Any:
    recorder = _recorder_for(tensor)
    if recorder is not None and recorder.memory.is_activation(tensor):
        return tensor.clone()  # PyTorch's way copies raw bytes
    return raw(tensor, memo)


def _compile(raw: Raw, /, *args: Any, **kwargs: Any) -> Any:
    if recorder := _recorders.get(threading.get_ident()):
        with recorder.scope.in_call("torch.compile"):
            recorder.block(refusals.COMPILES)
    return raw(*args, **kwargs)


def _answer(value: Any, raw: Raw, /, *args: Any) -> Any:
    return value if threading.get_ident() in _recorders else raw(*args)


def _is_recording(question: str, raw: Raw) -> bool:
    # TorchScript asks too, from C++, and on a yes it would call the unscripted method wrongly.
    from_python = question in sys._getframe(2).f_code.co_names
    return (from_python and _recorders.get(threading.get_ident()) is not None) or raw()
