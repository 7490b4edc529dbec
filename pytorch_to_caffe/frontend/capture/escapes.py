"""Wrappers for the calls that take values to where the recorder cannot follow them."""

from __future__ import annotations

import functools
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from typing import Any

import torch
from torch import Tensor

from ...torch_private import gradient_engine, plain_tensors, storage_movers
from . import refusals
from .running import has_activation, own_recorder, recorder_for, recorders
from .wrappers import Patch, Raw

_NUMBER_ESCAPES = ("item", "__bool__", "__int__", "__float__", "__index__", "__complex__")
_BULK_ESCAPES = ("numpy", "tolist", "__array__", "__dlpack__", "__reduce_ex__", "apply_", "map_")

_THREAD_CALLS = (
    (threading.Thread, "start"),
    (ThreadPoolExecutor, "submit"),
    (threading.Condition, "notify"),  # queues, events and futures are built on these two
    (threading.Condition, "wait"),
)


def escape_patches() -> Iterator[Patch]:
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
    yield torch, "compile", _compile
    yield *gradient_engine(), _gradient
    for owner, name in storage_movers():
        yield owner, name, _move_storage
    for owner, name in _THREAD_CALLS:
        yield owner, name, _use_thread


def _number_escape(call: str, raw: Raw, tensor: Tensor, /) -> Any:
    recorder = recorder_for(tensor)
    if recorder is None or not has_activation(recorder, tensor):
        return raw(tensor)
    with recorder.suspended(), recorder.scope.in_call(call):
        number = raw(tensor.clone())
        recorder.branch()
        return number


def _bulk_escape(call: str, raw: Raw, tensor: Tensor, /, *args: Any, **kwargs: Any) -> Any:
    recorder = recorder_for((tensor, args))
    if recorder is None:
        return raw(tensor, *args, **kwargs)
    with recorder.scope.in_call(call):
        if has_activation(recorder, (tensor, args)):
            recorder.block(refusals.ESCAPE)
        with plain_tensors():
            recorder.state.note_read([tensor])
            if call != "Tensor.tolist":  # the others let code outside PyTorch write to it
                with recorder.suspended():
                    recorder.memory.before_unseen_write(tensor)
        return raw(tensor, *args, **kwargs)


def _print(_: str, raw: Raw, tensor: Tensor, /, *args: Any, **kwargs: Any) -> Any:
    recorder = own_recorder()
    if not any(has_activation(other, tensor) for other in list(recorders.values())):
        return raw(tensor, *args, **kwargs)
    with recorder.suspended() if recorder else nullcontext():
        return raw(tensor.clone(), *args, **kwargs)


def _deepcopy(_: str, raw: Raw, tensor: Tensor, memo: Any, /) -> Any:
    recorder = recorder_for(tensor)
    if recorder is not None and has_activation(recorder, tensor):
        return tensor.clone()  # PyTorch's way copies raw bytes
    if recorder is not None:
        recorder.state.note_read([tensor])
    return raw(tensor, memo)


def _compile(raw: Raw, /, *args: Any, **kwargs: Any) -> Any:
    if recorder := own_recorder():
        with recorder.scope.in_call("torch.compile"):
            recorder.block(refusals.COMPILES)
    return raw(*args, **kwargs)


def _gradient(raw: Raw, /, *args: Any, **kwargs: Any) -> Any:
    recorder = own_recorder()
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
    recorder = own_recorder()
    with recorder.suspended() if recorder else nullcontext():
        return raw(*args, **kwargs)


def _use_thread(raw: Raw, /, *args: Any, **kwargs: Any) -> Any:
    recorder = own_recorder()
    if recorder is not None and not recorder.in_kernel:
        with recorder.suspended(), recorder.scope.in_call(raw.__qualname__):
            recorder.used_threads = recorder.used_threads or recorder.scope.origin("thread")
            recorder.memory.show_to_threads(recorder.state.save_tensors())
    return raw(*args, **kwargs)
