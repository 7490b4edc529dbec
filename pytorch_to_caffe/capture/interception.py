"""What the ``Rp`` wrappers do: name calls, hand them to converters, and notice escapes."""

from __future__ import annotations

import functools
import sys
import threading
import types
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from . import refusals
from .encoder import with_fast_path_values
from .opaque_calls import hand_over
from .recorder import Recorder
from .torch_private import compiler_switches, gradient_engine, plain_tensors, storage_movers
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

_THREAD_CALLS = (
    (threading.Thread, "start"),
    (ThreadPoolExecutor, "submit"),
    (threading.Condition, "notify"),  # queues, events and futures are built on these two
    (threading.Condition, "wait"),
)

# These compute the same compiled or not, and ask in every pass. Checking would slow each export.
_SAME_WHEN_COMPILED = {"torch", "transformers", __name__.partition(".")[0]}

_recorders: dict[int, Recorder] = {}  # by thread
_eager_threads: set[int] = set()


@contextmanager
def intercepting(
    recorder: Recorder, functions: Collection[Hashable], wrap_functions: bool = True
) -> Iterator[None]:
    """Patch PyTorch, and the user's ``functions`` that have converters, for this thread's pass.

    Without ``wrap_functions``, the wrappers that only name calls are left out.
    """
    thread = threading.get_ident()
    calls = [
        (owner, name, functools.partial(_call, f"{prefix}.{name}"))
        for owner, prefix, name, function in _named_functions()
        if wrap_functions or function in functions
    ]
    try:
        _recorders[thread] = recorder
        with compiler_off(), patched([*calls, *_torch_patches(), *_function_patches(functions)]):
            yield
    finally:
        del _recorders[thread]


@contextmanager
def compiler_off() -> Iterator[None]:
    """Make compiled code run eagerly on this thread, so that its operators and hooks are seen."""
    thread = threading.get_ident()
    try:
        _eager_threads.add(thread)
        with patched((owner, name, _run_eagerly) for owner, name in compiler_switches()):
            yield
    finally:
        _eager_threads.discard(thread)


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


def _torch_patches() -> Iterator[Patch]:
    replacements: list[tuple[tuple[str, ...], Raw]] = [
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
    yield torch, "compile", _compile
    yield *gradient_engine(), _gradient
    for owner, name in storage_movers():
        yield owner, name, _move_storage
    for owner, name in _THREAD_CALLS:
        yield owner, name, _use_thread
    # The fused attention kernels are opaque.
    yield torch.backends.mha, "get_fastpath_enabled", _is_fast_path_enabled
    yield torch.nn.TransformerEncoder, "forward", _encode
    # Told this, libraries such as transformers skip shortcuts that depend on a mask's values.
    for name in ("is_compiling", "is_exporting"):
        if hasattr(torch.compiler, name):
            yield torch.compiler, name, functools.partial(_is_recording, name)


def _is_functional(name: str, function: object) -> bool:
    kinds = (types.FunctionType, types.BuiltinFunctionType, Rp)
    helpers = ("torch_function", "boolean_dispatch", "assert_")
    return isinstance(function, kinds) and not any(helper in name for helper in helpers)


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


def _recorder_for(arguments: Any) -> Recorder | None:
    """Return this thread's recorder. Block another thread's pass if its activations are here."""
    recorder = _recorders.get(threading.get_ident())
    if recorder is None:
        for other in list(_recorders.values()):
            if _has_activation(other, arguments):
                other.block(refusals.OTHER_THREAD)
    return None if recorder is None or recorder.in_kernel else recorder


def _has_activation(recorder: Recorder, arguments: Any) -> bool:
    with plain_tensors():
        return any(map(recorder.memory.is_activation, find(Tensor, arguments)))


def _call(call: str, raw: Raw, /, *args: Any, **kwargs: Any) -> Any:
    recorder = _recorder_for((args, kwargs))
    if recorder is None:
        return raw(*args, **kwargs)
    owner = getattr(raw, "__self__", None)
    key = owner if isinstance(owner, type) else raw  # an autograd.Function goes by its class
    with recorder.scope.in_call(call):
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


def _number_escape(call: str, raw: Raw, tensor: Tensor, /) -> Any:
    recorder = _recorder_for(tensor)
    if recorder is None or not _has_activation(recorder, tensor):
        return raw(tensor)
    with recorder.suspended(), recorder.scope.in_call(call):
        number = raw(tensor.clone())
        recorder.branch()
        return number


def _bulk_escape(call: str, raw: Raw, tensor: Tensor, /, *args: Any, **kwargs: Any) -> Any:
    recorder = _recorder_for((tensor, args))
    if recorder is None:
        return raw(tensor, *args, **kwargs)
    with recorder.scope.in_call(call):
        if _has_activation(recorder, (tensor, args)):
            recorder.block(refusals.ESCAPE)
        with plain_tensors():
            recorder.state.note_read([tensor])
            if call != "Tensor.tolist":  # the others let code outside PyTorch write to it
                with recorder.suspended():
                    recorder.memory.before_unseen_write(tensor)
        return raw(tensor, *args, **kwargs)


def _print(_: str, raw: Raw, tensor: Tensor, /, *args: Any, **kwargs: Any) -> Any:
    recorder = _recorders.get(threading.get_ident())
    if not any(_has_activation(other, tensor) for other in list(_recorders.values())):
        return raw(tensor, *args, **kwargs)
    if recorder is None:
        return raw(tensor.clone(), *args, **kwargs)
    with recorder.suspended():
        return raw(tensor.clone(), *args, **kwargs)


def _deepcopy(_: str, raw: Raw, tensor: Tensor, memo: Any, /) -> Any:
    recorder = _recorder_for(tensor)
    if recorder is not None and _has_activation(recorder, tensor):
        return tensor.clone()  # PyTorch's way copies raw bytes
    if recorder is not None:
        recorder.state.note_read([tensor])
    return raw(tensor, memo)


def _compile(raw: Raw, /, *args: Any, **kwargs: Any) -> Any:
    if recorder := _recorders.get(threading.get_ident()):
        with recorder.scope.in_call("torch.compile"):
            recorder.block(refusals.COMPILES)
    return raw(*args, **kwargs)


def _gradient(raw: Raw, /, *args: Any, **kwargs: Any) -> Any:
    recorder = _recorders.get(threading.get_ident())
    if recorder is None:
        return raw(*args, **kwargs)
    if kwargs.get("accumulate_grad"):
        with recorder.scope.in_call("Tensor.backward"):
            recorder.give_up(refusals.GRADIENT)
    with recorder.scope.in_call("torch.autograd.grad"):
        recorder.block(refusals.GRADIENT)
    return tuple(t.clone() for t in args[4])  # stand-ins, so that later blockers are found too


def _move_storage(raw: Raw, /, *args: Any, **kwargs: Any) -> Any:
    """Hide the move from the recorder. PyTorch crashes if Python sees its temporary storage."""
    recorder = _recorders.get(threading.get_ident())
    with recorder.suspended() if recorder else nullcontext():
        return raw(*args, **kwargs)


def _use_thread(raw: Raw, /, *args: Any, **kwargs: Any) -> Any:
    recorder = _recorders.get(threading.get_ident())
    if recorder is not None and not recorder.in_kernel:
        with recorder.suspended(), recorder.scope.in_call(raw.__qualname__):
            recorder.used_threads = recorder.used_threads or recorder.scope.origin("thread")
            recorder.memory.show_to_threads(recorder.state.save_tensors())
    return raw(*args, **kwargs)


def _run_eagerly(raw: Raw, /, *args: Any) -> Any:
    return None if threading.get_ident() in _eager_threads else raw(*args)


def _is_fast_path_enabled(raw: Raw) -> bool:
    recorder = _recorders.get(threading.get_ident())
    if recorder is None or not raw():
        return bool(raw())
    asker = sys._getframe(2)
    # Attention without a mask is the same either way.
    if asker.f_code is not torch.nn.MultiheadAttention.forward.__code__ or any(
        asker.f_locals[mask] is not None for mask in ("attn_mask", "key_padding_mask")
    ):
        recorder.note_untrue_answer("the fast path", refusals.FAST_PATH)
    return False


def _encode(raw: Raw, /, *args: Any, **kwargs: Any) -> Any:
    question: Any = torch.backends.mha.get_fastpath_enabled
    if threading.get_ident() in _recorders and question.raw():
        return with_fast_path_values(raw, *args, **kwargs)
    return raw(*args, **kwargs)


def _is_recording(question: str, raw: Raw) -> bool:
    recorder, asker = _recorders.get(threading.get_ident()), sys._getframe(2)
    # TorchScript asks too, from C++, and on a yes it would call the unscripted method wrongly.
    if recorder is None or question not in asker.f_code.co_names:
        return bool(raw())
    if not _keeps_its_values(asker):
        recorder.note_untrue_answer(f"torch.compiler.{question}", refusals.ASKS_IF_EXPORTED)
    return True


def _keeps_its_values(asker: types.FrameType) -> bool:
    """Whether a library asks for itself, and not through a helper that the user's code called."""
    caller = asker
    while caller.f_back and caller.f_globals is asker.f_globals:
        caller = caller.f_back
    packages = {str(frame.f_globals.get("__name__")).partition(".")[0] for frame in (asker, caller)}
    return packages <= _SAME_WHEN_COMPILED
