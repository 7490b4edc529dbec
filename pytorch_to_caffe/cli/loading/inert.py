"""Reads the tensors of a checkpoint that also holds other objects, and runs none of its code.

The unpickler imports nothing. Every name in the file becomes a ``Record``, which only notes what
the file asks of it. Tensors, dicts and state dicts are then built from those notes.
"""

from __future__ import annotations

import pickle
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor


class Record:
    """Stands for an object that the file would have built."""

    name = ""
    dtype = torch.uint8  # torch.load asks this of an untyped storage's class
    dump_patches = False  # and this of a module's, to write a file where its source has changed
    args: tuple[Any, ...]
    state: Any
    entries: dict[Any, Any]

    def __new__(cls, *args: Any, **_: Any) -> Record:
        record = super().__new__(cls)
        record.args, record.state, record.entries = args, None, {}
        return record

    def __call__(self, *args: Any) -> Record:
        return type(self)(*args)

    def __setstate__(self, state: Any) -> None:  # so the file can set no attribute, even on a class
        self.state = state

    def __setitem__(self, key: Any, value: Any) -> None:
        self.entries[key] = value

    def extend(self, _: Any) -> None:
        pass

    append = add = extend


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        return type("Record", (Record,), {"name": f"{module}.{name}"})


_PICKLE = SimpleNamespace(
    __name__=__name__, Unpickler=_Unpickler, load=lambda file, **kw: _Unpickler(file, **kw).load()
)


def read_inert(path: Path) -> object:
    """Read a ``torch.save`` file. A module becomes its state dict, and an object its attributes.

    Call it only once ``torch.load`` has taken the file for a checkpoint, and not for TorchScript.
    """
    with path.open("rb") as file:
        content = torch.load(file, map_location="cpu", pickle_module=_PICKLE, weights_only=False)
    return _Builder().build(content)


class _Builder:
    def __init__(self) -> None:
        self._built: dict[int, Any] = {}
        self._seen: list[Any] = []  # kept alive, so that no id is used twice

    def build(self, value: Any) -> Any:
        if isinstance(value, type) and issubclass(value, Record):  # a name that was never called
            return _CONSTANTS.get(value.name) or value()
        if not isinstance(value, (Record, dict, tuple)):
            return value
        if id(value) not in self._built:
            self._seen.append(value)
            self._built[id(value)] = value  # ends a cycle
            self._built[id(value)] = self._first_build(value)
        return self._built[id(value)]

    def _first_build(self, value: Record | dict[Any, Any] | tuple[Any, ...]) -> Any:
        if isinstance(value, tuple):
            return tuple(map(self.build, value))
        if isinstance(value, Record) and value.name in _TENSORS:
            return _TENSORS[value.name](self.build, *value.args)
        if isinstance(value, Record) and not (_entries(value) or _attributes(value)):
            return value
        if "_modules" in _attributes(value):
            return {key: self.build(tensor) for key, tensor in _state_of(value, "")}
        entries = _entries(value) or _attributes(value)
        built = _Dict((key, self.build(item)) for key, item in entries.items())
        if isinstance(metadata := self.build(_attributes(value).get("_metadata")), Mapping):
            built._metadata = metadata
        return built


class _Dict(dict[Any, Any]):
    _metadata: Mapping[str, Any]
    """A state dict's versions of its modules."""


def _entries(value: Any) -> dict[Any, Any]:
    if not isinstance(value, Record):
        return value if isinstance(value, dict) else {}
    if value.name == "collections.OrderedDict" and value.args:  # as Python 2 saved it
        return dict(value.args[0])
    return value.entries


def _attributes(value: Any) -> dict[Any, Any]:
    return _entries(value.state) if isinstance(value, Record) else {}


def _state_of(module: Any, prefix: str) -> Iterator[tuple[str, Any]]:
    own = _attributes(module)
    unsaved = own.get("_non_persistent_buffers_set", ())
    if isinstance(unsaved, Record):  # old protocols call set(list)
        unsaved = unsaved.args[0] if unsaved.args else ()
    for name, tensor in (_entries(own.get("_parameters")) | _entries(own.get("_buffers"))).items():
        if tensor is not None and name not in unsaved:
            yield prefix + name, tensor
    for name, child in _entries(own.get("_modules")).items():
        yield from _state_of(child, f"{prefix}{name}.")


def _view(storage: Any, dtype: Any, offset: int, size: Any, stride: Any, flags: Any) -> Tensor:
    if flags and any(_entries(flags).values()):
        raise pickle.UnpicklingError("a tensor is a negated or conjugated view")
    if not isinstance(storage, torch.storage.TypedStorage) or not isinstance(dtype, torch.dtype):
        raise pickle.UnpicklingError("a tensor has no storage")
    whole = torch.empty(0, dtype=dtype).set_(storage.untyped())
    return whole.as_strided(size, stride, offset)  # which checks the bounds


def _typed(_: Any, storage: Any, offset: int, size: Any, stride: Any, *rest: Any) -> Tensor:
    return _view(storage, storage.dtype, offset, size, stride, rest[2] if rest[2:] else None)


def _untyped(_: Any, storage: Any, offset: int, size: Any, stride: Any, *rest: Any) -> Tensor:
    dtype = _CONSTANTS.get(rest[2].name)
    return _view(storage, dtype, offset, size, stride, rest[3] if rest[3:] else None)


def _quantized(build: Callable[[Any], Any], *args: Any) -> Tensor:
    return torch._utils._rebuild_qtensor(*build(args[:7]))


def _parameter(build: Callable[[Any], Any], data: Any, *_: Any) -> Any:
    return build(data)


def _with_attributes(build: Callable[[Any], Any], maker: Any, kind: Any, args: Any, _: Any) -> Any:
    """A subclass may give its numbers another meaning, so it stays a record."""
    is_plain = kind.name == "torch.Tensor" and maker.name in _TENSORS
    return _TENSORS[maker.name](build, *args) if is_plain else kind()


_CONSTANTS = {
    f"torch.{name}": value
    for name, value in vars(torch).items()
    if isinstance(value, (torch.dtype, torch.qscheme))
}
_TENSORS: dict[str, Callable[..., Any]] = {
    "torch._utils._rebuild_tensor": _typed,
    "torch._utils._rebuild_tensor_v2": _typed,
    "torch._utils._rebuild_tensor_v3": _untyped,
    "torch._utils._rebuild_qtensor": _quantized,
    "torch._utils._rebuild_parameter": _parameter,
    "torch._utils._rebuild_parameter_with_state": _parameter,
    "torch._tensor._rebuild_from_type_v2": _with_attributes,
}
