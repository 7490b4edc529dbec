"""Borrows a model as its float32 eval self, and gives it back as it was."""

from __future__ import annotations

import copy
import itertools
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch import Tensor, nn

from ..diagnostics import ExportError
from . import operator_traits as traits
from .interpreter import finish
from .torch_private import DispatchMode, OperatorInfo
from .trace import find

_available = threading.Condition()
_borrowed: dict[int, set[int]] = {}  # thread -> ids of its modules


class ModelState:
    """What a pass may change in a model, and the means to undo it."""

    def __init__(self, modules: list[nn.Module]) -> None:
        self._attributes = [(module, dict(vars(module))) for module in modules]
        self._containers = [
            (value, copy.copy(value))
            for _, attributes in self._attributes
            for name, value in attributes.items()
            if type(value) in (list, dict) or name in ("_parameters", "_buffers")
            if isinstance(value, (list, dict))
        ]
        tensors = [_own_tensors(module) for module in modules]
        self.tensors = {id(t): (t, t.data) for t in itertools.chain.from_iterable(tensors)}
        self._overwritten: dict[int, tuple[torch.UntypedStorage, torch.UntypedStorage]] = {}

    def before_write(self, tensor: Tensor) -> None:
        storage = tensor.untyped_storage()
        if id(storage) not in self._overwritten:
            self._overwritten[id(storage)] = storage, storage.clone()

    def tensors_changed(self) -> bool:
        """Whether the model wrote, replaced or stored any tensor."""
        now = [(vars(module), old) for module, old in self._attributes] + self._containers
        return bool(self._overwritten) or any(_differ_in_tensors(*pair) for pair in now)

    def restore_attributes(self) -> None:
        """All of them or none: a cache's tensor must not be parted from its key."""
        current: list[tuple[Any, Any]] = [(vars(module), old) for module, old in self._attributes]
        for container, old in current + self._containers:
            if isinstance(container, list):
                container[:] = old
            else:
                for name in container.keys() - old.keys():
                    del container[name]
                container.update(old)

    def restore_tensors(self) -> None:
        for storage, old in self._overwritten.values():
            if storage.nbytes() != old.nbytes():
                storage.resize_(old.nbytes())
            storage.copy_(old)
        for tensor, data in self.tensors.values():
            if not tensor.is_quantized and not _same_memory(tensor, data):
                tensor.data = data


class StateGuard(DispatchMode):
    """Lets ``state`` undo the writes of code that runs without a recorder."""

    def __init__(self, state: ModelState) -> None:
        super().__init__()
        self._state = state
        self._owned = {
            id(tensor.untyped_storage())
            for tensor, _ in state.tensors.values()
            if tensor.layout == torch.strided
        }

    def dispatch(self, op: OperatorInfo, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        for tensor in traits.written_tensors(op, args, kwargs):
            if tensor.layout == torch.strided and id(tensor.untyped_storage()) in self._owned:
                self._state.before_write(tensor)
        return op.run(*args, **kwargs)


@contextmanager
def borrowed(model: nn.Module, hollow: bool = False) -> Iterator[ModelState]:
    """If ``hollow``, matrices that would need a float32 copy are zeros that take no memory."""
    modules = list(model.modules())
    with ExitStack() as undo:
        undo.enter_context(_exclusive(modules))
        state = ModelState(modules)
        devices = {t.device for t, _ in state.tensors.values() if t.device.type == "cuda"}
        undo.enter_context(torch.random.fork_rng(devices=list(devices)))
        for device_type in {"cpu", *(device.type for device in devices)}:
            undo.enter_context(torch.autocast(device_type, enabled=False))
        undo.enter_context(torch.no_grad())
        modes = [getattr(module, "training", False) for module in modules]  # frozen ones have none
        narrow = [t for t, _ in state.tensors.values() if needs_float32(t)]
        undo.callback(finish, _give_back, model, modules, modes, state, bool(narrow))
        for tensor in narrow:
            if hollow and tensor.ndim > 1:
                tensor.data = torch.zeros((), device=tensor.device).float().expand(tensor.shape)
            tensor.data = tensor.data.float()
        if any(modes):
            with StateGuard(state).active():
                _switch(model, training=False)
        for module in modules:
            if isinstance(module, nn.DataParallel):  # with no devices it calls its module directly
                undo.callback(setattr, module, "device_ids", module.device_ids)
                module.device_ids = []
        yield state


def _switch(model: nn.Module, training: bool) -> None:
    try:
        model.train() if training else model.eval()
    except NotImplementedError:  # torch.export's modules, whose graph fixes the mode
        for module in model.modules():
            module.training = training


def _give_back(
    model: nn.Module, modules: list[nn.Module], modes: list[bool], state: ModelState, always: bool
) -> None:
    try:
        if always or state.tensors_changed():
            state.restore_attributes()
        elif modes[0]:
            with StateGuard(state).active():
                _switch(model, training=True)  # an override may have more to undo than the flags
    finally:
        state.restore_tensors()
        for module, mode in zip(modules, modes, strict=True):
            if getattr(module, "training", False) != mode:
                module.training = mode


@contextmanager
def _exclusive(modules: list[nn.Module]) -> Iterator[None]:
    """Threads take turns with one model, and work side by side on different ones."""
    thread, mine = threading.get_ident(), set(map(id, modules))
    if thread in _borrowed:
        raise ExportError(
            "An export cannot start inside another one. Call it outside the model's forward pass."
        )
    try:
        with _available:
            _available.wait_for(lambda: all(map(mine.isdisjoint, _borrowed.values())))
            _borrowed[thread] = mine
        yield
    finally:
        with _available:
            _borrowed.pop(thread, None)
            _available.notify_all()


def _own_tensors(module: nn.Module) -> list[Tensor]:
    plain = [value for value in vars(module).values() if isinstance(value, Tensor)]
    return [*module.parameters(recurse=False), *module.buffers(recurse=False), *plain]


def needs_float32(tensor: Tensor) -> bool:
    return tensor.is_floating_point() and tensor.dtype != torch.float32


def _same_memory(first: Tensor, second: Tensor) -> bool:
    if first.layout != torch.strided:
        return first.dtype == second.dtype
    return first.untyped_storage() is second.untyped_storage() and first.shape == second.shape


def _differ_in_tensors(new: Any, old: Any) -> bool:
    if isinstance(new, list):
        new, old = dict(enumerate(new)), dict(enumerate(old))
    changed = [(new.get(k), old.get(k)) for k in {*new, *old} if new.get(k) is not old.get(k)]
    return next(find(Tensor, changed), None) is not None
