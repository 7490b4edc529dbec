"""Notices when a model draws a random number outside PyTorch, or reads a clock.

Wrappers see the functions of ``random`` and ``time``, and a generator's state shows other draws. A
profile hook sees the rest. It slows the pass, so it is set only if the model's code names a source.
"""

from __future__ import annotations

import functools
import itertools
import pickle
import random
import sys
import time
import traceback
import types
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

import numpy as np

from ...diagnostics import THE_MODEL
from . import refusals
from .reachable import Reachable
from .recorder import Recorder
from .running import own_recorder
from .scope import is_users, package_of, starts_the_pass
from .wrappers import Patch, Raw, patched

_TIMERS = ("time", "monotonic", "perf_counter", "process_time", "thread_time", "clock_gettime")
_CALENDARS = ("localtime", "gmtime", "ctime", "strftime")
_CLOCKS = {*_TIMERS, *(f"{name}_ns" for name in _TIMERS), *_CALENDARS}
_SOURCES = _CLOCKS | {"urandom", "datetime.now", "datetime.utcnow", "datetime.today", "date.today"}
"""The qualified names of the built-in functions that give something new on each call."""
_NEED_THE_HOOK = {
    *("datetime", "secrets", "uuid", "urandom"),
    *("Random", "SystemRandom", "default_rng", "RandomState"),
}
_ASK_FOR_OTHERS = ("random", "secrets", "uuid", "datetime")


@contextmanager
def watching_chance(recorder: Recorder, found: Reachable) -> Iterator[None]:
    """Block the pass inside where it draws or reads a clock.

    A generator that the pass makes with a seed gives the same numbers each time, and is allowed.
    """
    needs_hook = _needs_hook(found)
    if not (needs_hook or found.generators or {"random", "time"} & (found.names | found.packages)):
        yield
        return
    before = _states(found)
    with patched(_patches()), _profiling() if needs_hook else nullcontext():
        yield
    if not recorder.met_chance and _states(found) != before:
        recorder.branch(refusals.CHANCE, THE_MODEL)


def _needs_hook(found: Reachable) -> bool:
    return (
        not _NEED_THE_HOOK.isdisjoint(found.names | found.packages)
        or any(isinstance(generator, random.SystemRandom) for generator in found.generators)
        or any(_is_source(f) for f in found.functions if type(f) is types.BuiltinFunctionType)
    )


def _states(found: Reachable) -> bytes:
    own = [g for g in found.generators if not isinstance(g, random.SystemRandom)]
    return pickle.dumps([random.getstate(), np.random.get_state(legacy=False), own])


def _patches() -> Iterator[Patch]:
    draws = set(random.__all__) - {"Random", "SystemRandom", "seed", "getstate", "setstate"}
    for module, names in (time, _CLOCKS), (random, draws):
        for name in names & vars(module).keys():
            yield module, name, functools.partial(_call, f"{module.__name__}.{name}")


def _call(call: str, raw: Raw, /, *args: Any, **kwargs: Any) -> Any:
    _note(call, sys._getframe(2))
    return raw(*args, **kwargs)


@contextmanager
def _profiling() -> Iterator[None]:
    previous: Any = sys.getprofile()
    try:
        sys.setprofile(_on_event)
        yield
    finally:
        if hasattr(previous, "enable"):  # cProfile's object is no function
            previous.enable()
        else:
            sys.setprofile(previous)


def _on_event(frame: types.FrameType, event: str, function: Any) -> None:
    if event == "c_call":
        is_unseeded = function.__qualname__ == "Random.seed" and frame.f_locals.get("a", 0) is None
        if is_unseeded or _is_source(function):
            _note(function.__qualname__, frame)


def _is_source(function: Any) -> bool:
    return function.__qualname__ in _SOURCES


def _note(call: str, frame: types.FrameType) -> None:
    recorder = own_recorder()
    if recorder is not None and _is_models(frame):
        recorder.met_chance = True
        with recorder.scope.in_call(call):
            recorder.branch(refusals.CHANCE)


def _is_models(frame: types.FrameType) -> bool:
    """Whether the model itself asked: not PyTorch or logging, and not a module that it imports."""
    callers = [caller for caller, _ in traceback.walk_stack(frame)]
    asker = next(caller for caller in callers if package_of(caller) not in _ASK_FOR_OTHERS)
    in_pass = itertools.takewhile(lambda caller: not starts_the_pass(caller), callers)
    return is_users(asker) and all(package_of(caller) != "importlib" for caller in in_pass)
