"""Sets aside the caller's choices of precision, since a Caffe net computes in float32."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import torch

from .interpreter import finish

_lock = threading.Lock()
_callers_dtype: dict[object, torch.dtype] = {}  # for each block that is running, on any thread


@contextmanager
def float32_defaults() -> Iterator[None]:
    """Turn autocast off and make float32 the default dtype, for the length of the block."""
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
