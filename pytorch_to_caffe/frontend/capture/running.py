"""Knows which thread is recording."""

from __future__ import annotations

import threading
from typing import Any

from torch import Tensor

from ...torch_private import plain_tensors
from . import refusals
from .recorder import Recorder
from .trace import find

recorders: dict[int, Recorder] = {}  # by thread


def own_recorder() -> Recorder | None:
    return recorders.get(threading.get_ident())


def recorder_for(arguments: Any) -> Recorder | None:
    """Return this thread's recorder. Block another thread's pass if its activations are here."""
    recorder = own_recorder()
    if recorder is None:
        for other in list(recorders.values()):
            if has_activation(other, arguments):
                other.block(refusals.OTHER_THREAD)
    return None if recorder is None or recorder.in_kernel else recorder


def has_activation(recorder: Recorder, arguments: Any) -> bool:
    with plain_tensors():
        return any(map(recorder.memory.is_activation, find(Tensor, arguments)))
