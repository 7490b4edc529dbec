"""Changes settings of the whole process for the length of a block, and always puts them back."""

from __future__ import annotations

import gc
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch

_lock = threading.Lock()
_callers_dtype: dict[object, torch.dtype] = {}  # for each block that is running, on any thread


@contextmanager
def float32_defaults() -> Iterator[None]:
    """Turn autocast off and make float32 the default dtype, since Caffe computes in float32."""
    user = object()
    with ExitStack() as undo:
        undo.callback(finish, _release, user)
        with _lock:  # the default dtype belongs to the whole process
            _callers_dtype[user] = next(iter(_callers_dtype.values()), torch.get_default_dtype())
            torch.set_default_dtype(torch.float32)
        for device_type in filter(torch.is_autocast_enabled, ("cpu", "cuda")):
            undo.enter_context(torch.autocast(device_type, enabled=False))
        yield


def _release(user: object) -> None:
    with _lock:
        if _callers_dtype.keys() == {user}:
            torch.set_default_dtype(_callers_dtype[user])
        _callers_dtype.pop(user, None)


@contextmanager
def plain_floats() -> Iterator[None]:
    """Set aside the caller's autocast, default type and gradient mode."""
    with float32_defaults(), torch.inference_mode(False), torch.no_grad():
        yield


@contextmanager
def collection_paused() -> Iterator[None]:
    """Pause garbage collection. An export makes no cycles, and a collection walks all PyTorch."""
    if not gc.isenabled():  # whoever paused it, the user or another thread, also resumes it
        yield
        return
    try:
        gc.disable()
        yield
    finally:
        gc.enable()


def finish(clean_up: Callable[..., None], *args: Any) -> None:
    """Run a clean-up to its end, even past a Ctrl-C. It must be harmless to start it again."""
    try:
        clean_up(*args)
    except KeyboardInterrupt:
        clean_up(*args)
        raise
