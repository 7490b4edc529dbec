"""Finds the Python objects in which a model could keep something between calls."""

from __future__ import annotations

import functools
import opcode
import random
import sys
import types
from _thread import LockType
from collections import OrderedDict, defaultdict, deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice, pairwise
from queue import SimpleQueue
from typing import Any, NamedTuple

import numpy as np
from torch import Tensor, nn

ATOMS = frozenset({type(None), bool, int, float, complex, str, bytes})

_CONTAINERS = frozenset({dict, OrderedDict, set})
_MAX_ITEMS = 2_000  # a longer container is watched, but its later items are not opened
_MAX_OBJECTS = 20_000  # besides modules; a model may point to its trainer and its data
_MAX_ARRAY_BYTES = 2**20
_CLOSED_PACKAGES = sys.stdlib_module_names | {"torch", "numpy", __name__.partition(".")[0]}
_OPEN_PACKAGES = {"types", "argparse", "collections"}  # their objects only hold the user's data
_GENERATORS = (random.Random, np.random.Generator, np.random.RandomState)
_CALLED_UNNAMED = (
    *("forward", "__call__", "__torch_function__", "__getattr__", "__getitem__", "__setitem__"),
    *("__next__", "__iter__", "__iadd__", "__enter__", "__exit__"),
)


class Names(NamedTuple):
    """Some of the variables of a class, a closure's cell, an object with slots, or of globals."""

    owner: Any
    names: Iterable[str]


class Reachable:
    """Walks from ``roots`` through containers and attributes.

    With ``through_code`` it also enters classes, closures and globals. It then follows only the
    names that the code it meets mentions, which keeps it out of the rest of a large library.
    """

    def __init__(self, roots: Iterable[Any], through_code: bool = False) -> None:
        self.holders: list[Any] = []
        """Dicts, lists, deques, sets, arrays and ``Names``."""
        self.empty: list[Any] = []
        """More holders: the empty containers of modules, which have a dozen each."""
        self.tensors: list[Tensor] = []
        self.modules: list[nn.Module] = []
        self.functions: list[Any] = []
        self.names: set[str] = set(_CALLED_UNNAMED)
        self.packages: set[str] = set()
        """The packages of the classes and Python modules that were met."""
        self.generators: list[Any] = []
        self.has_hidden_state = False
        """Whether there is an iterator, a random generator or a bare link to another thread."""
        self.may_test_functions = False
        """Whether a function has both an ``is`` test and ``torch.nn.functional``."""
        self._through_code = through_code
        self._queue = deque(roots)
        self._unnamed: defaultdict[str, list[Any]] = defaultdict(list)
        self._globals: dict[int, set[str]] = {}
        self._objects = 0
        seen: dict[int, Any] = {}
        while self._queue:
            item = self._queue.popleft()
            if type(item) not in ATOMS and id(item) not in seen:
                seen[id(item)] = item
                self._visit(item)
        self._unnamed.clear()

    def _visit(self, item: Any) -> None:
        cls = type(item)  # not isinstance, which would run the code of a lazy proxy
        if cls is dict or cls is OrderedDict:
            self.holders.append(item)
            self._queue.extend(list(islice(item.values(), _MAX_ITEMS)))
        elif cls is tuple and ATOMS.issuperset(map(type, item)):
            return
        elif issubclass(cls, Tensor):
            self.tensors.append(item)
        elif issubclass(cls, nn.Module):
            self.modules.append(item)
            self.holders.append(vars(item))
            self._queue.append(cls)
            for value in list(vars(item).values()):
                if type(value) in _CONTAINERS and not value:
                    self.empty.append(value)
                elif type(value) not in ATOMS:
                    self._queue.append(value)
        elif issubclass(cls, np.ndarray):
            if item.nbytes <= _MAX_ARRAY_BYTES and item.flags.writeable and item.dtype != object:
                self.holders.append(item)
        elif issubclass(cls, (type, types.ModuleType, *_FUNCTIONS)):
            if self._through_code:
                self._visit_code(item)
        elif self._objects < _MAX_OBJECTS:
            self._objects += 1
            self._visit_object(item, cls)

    def _visit_object(self, item: Any, cls: type) -> None:
        if issubclass(cls, (dict, list, deque, set)):
            self.holders.append(item)
        if issubclass(cls, (dict, list, deque, tuple)):
            items = dict.values(item) if issubclass(cls, dict) else item
            self._queue.extend(list(islice(items, _MAX_ITEMS)))
        iterates = hasattr(cls, "__next__") and not hasattr(cls, "fileno")
        self.has_hidden_state |= iterates or issubclass(cls, (*_GENERATORS, SimpleQueue))
        self.has_hidden_state |= cls is LockType and item.locked()  # some thread may wait for it
        if issubclass(cls, _GENERATORS):
            self.generators.append(item)
        if _is_open(cls.__module__) or cls.__module__ in _OPEN_PACKAGES:
            self._queue.append(cls)
            if cls.__dictoffset__:
                self.holders.append(vars(item))
                self._follow(vars(item))
            if slots := _slots(cls):
                self.holders.append(Names(item, slots))
                self._follow({name: getattr(item, name, None) for name in slots})
        elif self._through_code and cls.__dictoffset__:  # such as a function under lru_cache
            self._queue.append(vars(item).get("__wrapped__"))

    def _visit_code(self, item: Any) -> None:
        if isinstance(item, type):
            self.packages.add(str(item.__module__).partition(".")[0])
            if _is_open(item.__module__):
                self.holders.append(Names(item, self.names))
                self._follow(vars(item))
            self._queue.extend(item.__bases__)
        elif isinstance(item, types.ModuleType):
            self.packages.update(str(vars(item).get("__name__")).split("."))
            if _is_open(vars(item).get("__name__")):
                self.holders.append(Names(vars(item), self.names))
                self._follow(vars(item))
        elif isinstance(item, types.FunctionType):
            self._visit_function(item)
        else:
            self.functions.append(item)
            self._queue.extend(getattr(item, part, None) for part in _PARTS)

    def _visit_function(self, function: types.FunctionType) -> None:
        self.functions.append(function)
        self._queue += function.__defaults__, function.__kwdefaults__, vars(function)
        for cell in function.__closure__ or ():
            self.holders.append(Names(cell, ["cell_contents"]))
            with suppress(ValueError):  # it may be empty
                self._queue.append(cell.cell_contents)
        scope = function.__globals__
        if _is_open(scope.get("__name__")):
            names = _names_in(function.__code__)
            if id(scope) not in self._globals:
                self.holders.append(Names(scope, self._globals.setdefault(id(scope), set())))
            self._globals[id(scope)] |= names
            named = [scope[name] for name in names if name in scope]
            self._queue.extend(named)
            if _has_identity_test(function.__code__):
                has_functional = any(value is nn.functional for value in named)
                self.may_test_functions |= has_functional or "functional" in names
            for name in names - self.names:
                self.names.add(name)
                self._queue.extend(self._unnamed.pop(name, ()))

    def _follow(self, attributes: Any) -> None:
        for name, value in list(attributes.items()):
            if name in self.names or not self._through_code:
                self._queue.append(value)
            else:
                self._unnamed[name].append(value)


_FUNCTIONS = (
    *(types.FunctionType, types.BuiltinFunctionType, types.MethodType, types.MethodDescriptorType),
    *(functools.partial, property, staticmethod, classmethod),
)
_PARTS = ("__func__", "__self__", "func", "args", "keywords", "fget", "fset")


def _is_open(module: object) -> bool:
    """Whether a Python module is the user's or a model library's."""
    return module == "__main__" or str(module).partition(".")[0] not in _CLOSED_PACKAGES


def _slots(cls: type) -> list[str]:
    members = (vars(base).items() for base in cls.__mro__ if "__slots__" in vars(base))
    return [n for items in members for n, v in items if isinstance(v, types.MemberDescriptorType)]


@functools.lru_cache(maxsize=4096)
def _names_in(code: types.CodeType) -> frozenset[str]:
    return frozenset(_mentions(code))


def _mentions(code: types.CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _mentions(constant)
        elif isinstance(constant, str) and constant.isidentifier():  # for getattr
            yield constant


@functools.lru_cache(maxsize=4096)
def _has_identity_test(code: types.CodeType) -> bool:
    """Whether code has an ``is`` with something other than a constant, such as None."""
    test, constant = opcode.opmap["IS_OP"], opcode.opmap["LOAD_CONST"]
    steps = code.co_code[::2]
    if test in steps and any(a != constant and b == test for a, b in pairwise(steps)):
        return True
    return any(isinstance(c, types.CodeType) and _has_identity_test(c) for c in code.co_consts)
