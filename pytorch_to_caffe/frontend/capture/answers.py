"""Wrappers that keep compiled and fused code out of a pass, since it cannot be recorded."""

from __future__ import annotations

import functools
import sys
import threading
import types
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch

from ...torch_private import compiler_switches
from . import refusals
from .encoder import with_fast_path_values
from .running import own_recorder, recorders
from .scope import is_users, package_of
from .wrappers import Patch, Raw, patched

# These compute the same compiled or not. All other code is told the truth, and runs as usual.
_SAME_WHEN_COMPILED = {"torch", "transformers", __name__.partition(".")[0]}

_eager_threads: set[int] = set()


def answer_patches() -> Iterator[Patch]:
    # The fused attention kernels are opaque.
    yield torch.backends.mha, "get_fastpath_enabled", _is_fast_path_enabled
    yield torch.nn.TransformerEncoder, "forward", _encode
    # Told this, libraries such as transformers skip shortcuts that depend on a mask's values.
    for name in ("is_compiling", "is_exporting"):
        if hasattr(torch.compiler, name):
            yield torch.compiler, name, functools.partial(_is_recording, name)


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


def _run_eagerly(raw: Raw, /, *args: Any) -> Any:
    return None if threading.get_ident() in _eager_threads else raw(*args)


def _is_fast_path_enabled(raw: Raw) -> bool:
    recorder, asker = own_recorder(), sys._getframe(2)
    if recorder is None or not raw() or is_users(asker):
        return bool(raw())
    # Attention without a mask is the same either way.
    if asker.f_code is not torch.nn.MultiheadAttention.forward.__code__ or any(
        asker.f_locals[mask] is not None for mask in ("attn_mask", "key_padding_mask")
    ):
        recorder.note_untrue_answer("the fast path", refusals.FAST_PATH)
    return False


def _encode(raw: Raw, /, *args: Any, **kwargs: Any) -> Any:
    question: Any = torch.backends.mha.get_fastpath_enabled
    if threading.get_ident() in recorders and question.raw():
        return with_fast_path_values(raw, *args, **kwargs)
    return raw(*args, **kwargs)


def _is_recording(question: str, raw: Raw) -> bool:
    recorder, asker = own_recorder(), sys._getframe(2)
    # TorchScript asks too, from C++, and on a yes it would call the unscripted method wrongly.
    if recorder is None or question not in asker.f_code.co_names:
        return bool(raw())
    return _keeps_its_values(asker) or bool(raw())


def _keeps_its_values(asker: types.FrameType) -> bool:
    """Whether a library asks for itself, and not through a helper that the user's code called."""
    caller = asker
    while caller.f_back and caller.f_globals is asker.f_globals:
        caller = caller.f_back
    return {package_of(asker), package_of(caller)} <= _SAME_WHEN_COMPILED
