"""An int that knows what it would be at each batch size, and so notices a branch on that."""

from __future__ import annotations

import operator
import sys
from collections.abc import Callable
from numbers import Real
from typing import Any

import numpy as np
from torch import Tensor

from .running import has_activation, own_recorder
from .scope import is_users

_BATCHES = np.array([*range(1, 65), *(2**n for n in range(7, 32))], np.float64)
_ARITHMETIC = ("add", "sub", "mul", "floordiv", "truediv", "mod")
_COMPARISONS = ("eq", "ne", "lt", "le", "gt", "ge")
# What these give is not followed, so it may decide anything.
_LOSING = "int float hash pow rpow and rand rshift rlshift xor rxor divmod rdivmod"


class _BatchSize(int):
    """The batch size, or a multiple of it plus a constant."""

    at_each_size: Any
    tried: tuple[int, ...]
    """The batch sizes at which the model is traced anyway."""

    def __bool__(self) -> bool:
        _note_if(_varies(self, 0, operator.ne))
        return bool(_plain(self))


def watch_batch_size(tried: tuple[int, ...], owner: Any, size: int) -> int:
    """Make the length of an activation a ``_BatchSize``."""
    recorder = own_recorder()
    if recorder is None or not isinstance(owner, Tensor) or not has_activation(recorder, owner):
        return size
    return _following(size, size * _BATCHES / recorder.trace.inputs[0].shape[0], tried)


def _following(number: int, at_each_size: Any, tried: tuple[int, ...]) -> int:
    size = _BatchSize(number)
    size.at_each_size, size.tried = at_each_size, tried
    return size


def _plain(number: Any) -> Any:
    return int.__index__(number) if isinstance(number, _BatchSize) else number


def _at_each_size(number: Any) -> Any:
    return number.at_each_size if isinstance(number, _BatchSize) else float(number)


def _varies(size: _BatchSize, other: Any, compare: Callable[[Any, int], Any]) -> bool:
    """Whether a comparison comes out both ways, in a manner that the traces do not cover."""
    differences = size.at_each_size - _at_each_size(other)
    is_equal_when_tried = not differences[np.isin(_BATCHES, size.tried)].all()
    if compare in (operator.eq, operator.ne) and is_equal_when_tried:
        return False
    return len(set(compare(differences, 0))) > 1 or differences.min() < 0 < differences.max()


def _note_if(depends_on_batch: bool) -> None:
    recorder = own_recorder()
    if depends_on_batch and recorder and is_users(sys._getframe(2)):
        with recorder.scope.in_call("a test of the batch size"):
            recorder.trace.batch_branches.append(recorder.scope.origin("size"))


def _comparing(compare: Callable[[Any, Any], Any]) -> Callable[[_BatchSize, Any], Any]:
    def method(size: _BatchSize, other: Any) -> Any:
        if not isinstance(other, Real):
            return NotImplemented
        _note_if(_varies(size, other, compare))
        return compare(_plain(size), _plain(other))

    return method


def _computing(compute: Callable[[Any, Any], Any], order: int) -> Callable[[_BatchSize, Any], Any]:
    def method(size: _BatchSize, other: Any) -> Any:
        if not isinstance(other, Real):
            return NotImplemented
        operands = (size, other)[::order]
        result = compute(*map(_plain, operands))
        with np.errstate(all="ignore"):
            results = compute(*map(_at_each_size, operands))
        slope = results[1] - results[0]
        is_linear = np.allclose(results, results[0] + slope * (_BATCHES - 1), rtol=1e-12, atol=0)
        if is_linear and slope and type(result) is int:
            return _following(result, results, size.tried)
        _note_if(not is_linear or slope != 0)
        return result

    return method


def _losing(name: str) -> Callable[..., Any]:
    def method(size: _BatchSize, *others: Any) -> Any:
        _note_if(True)
        return getattr(int, name)(size, *others)

    return method


for _name in _COMPARISONS:
    setattr(_BatchSize, f"__{_name}__", _comparing(getattr(operator, _name)))
for _name in _ARITHMETIC:
    setattr(_BatchSize, f"__{_name}__", _computing(getattr(operator, _name), order=1))
    setattr(_BatchSize, f"__r{_name}__", _computing(getattr(operator, _name), order=-1))
for _name in _LOSING.split():
    setattr(_BatchSize, f"__{_name}__", _losing(f"__{_name}__"))
