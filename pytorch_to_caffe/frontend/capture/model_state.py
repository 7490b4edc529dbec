"""Puts a model in float32 and eval mode for a pass, and gives it back as it was."""

from __future__ import annotations

import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch import Tensor, nn

from ...ambient import finish, float32_defaults
from ...diagnostics import ExportError
from ...torch_private import (
    DispatchMode,
    OperatorInfo,
    has_storage,
    plain_tensors,
    registered_weights,
)
from . import operator_traits as traits
from .memory import as_bytes, storage_ids
from .snapshot import Snapshot
from .trace import find

_SMALL_BYTES = 2**20

_available = threading.Condition()
_borrowed: dict[int, set[int]] = {}  # thread -> ids of its modules


class ModelState:
    """What a pass may change in a model and in the objects passed to it, and how to undo that."""

    def __init__(self, modules: list[nn.Module], arguments: Sequence[Any]) -> None:
        self.roots = [*modules, *arguments]
        self.weights = list({id(t): t for m in modules for t in _own_tensors(m)}.values())
        self.writes = 0
        """How often a tensor from before the pass has been written in place."""
        self.read_aside: set[int] = set()
        """The ids of storages whose values were used, other than by a node of the trace."""
        self._snapshot = Snapshot([*self.roots, *self.weights])
        with plain_tensors():
            self._sparse = [(t, t.data) for t in self.weights if not has_storage(t)]
        self._saved: dict[int, tuple[torch.UntypedStorage, torch.UntypedStorage]] = {}

    @property
    def saved_storages(self) -> list[torch.UntypedStorage]:
        return [storage for storage, _ in self._saved.values()]

    def before_write(self, tensor: Tensor) -> None:
        self.writes += 1
        self.note_read([tensor])
        self._save(tensor.untyped_storage())

    def note_read(self, tensors: Iterable[Tensor]) -> None:
        self.read_aside.update(storage_ids(tensors))

    def save_tensors(self, also: Iterable[torch.UntypedStorage] = ()) -> list[Tensor]:
        """Prepare for code that nothing watches, by copying what it is likely to write in place.

        That is ``also``, and the small tensors other than parameters, which are returned.
        """
        buffers = [
            data
            for tensor, data in self._snapshot.tensors
            if not isinstance(tensor, nn.Parameter) and not data.is_meta
            if data.untyped_storage().nbytes() <= _SMALL_BYTES
        ]
        for storage in [*also, *(data.untyped_storage() for data in buffers)]:
            self._save(storage)
        return buffers

    def tensors_changed(self) -> bool:
        """Whether the model wrote, replaced or stored any tensor."""
        return self.writes > 0 or any(True for _ in find(Tensor, list(self._snapshot.changes())))

    def restore(self) -> None:
        self._snapshot.restore()
        for storage, old in self._saved.values():
            if storage.nbytes() != old.nbytes():
                storage.resize_(old.nbytes())
            if not torch.equal(as_bytes(storage), as_bytes(old)):  # the memory may be read-only
                storage.copy_(old)
        for tensor, data in self._sparse:
            if tensor.dtype != data.dtype:
                tensor.data = data

    def _save(self, storage: torch.UntypedStorage) -> None:
        if id(storage) not in self._saved:
            self._saved[id(storage)] = storage, storage.clone()


class StateGuard(DispatchMode):
    """Lets ``state`` undo what a model's own ``train`` or ``eval`` writes."""

    def __init__(self, state: ModelState) -> None:
        super().__init__()
        self._state = state
        with plain_tensors():
            self._owned = storage_ids(state.weights)

    def dispatch(self, op: OperatorInfo, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if not op.is_view:
            self._state.note_read(find(Tensor, (args, kwargs)))
        for tensor in traits.written_tensors(op, args, kwargs):
            if has_storage(tensor) and id(tensor.untyped_storage()) in self._owned:
                self._state.before_write(tensor)
        return op.run(*args, **kwargs)


@contextmanager
def borrowed(
    model: nn.Module, arguments: Sequence[Any] = (), zero_weights: bool = False
) -> Iterator[ModelState]:
    """Hold the model in float32 and eval mode. Restore it and ``arguments`` afterwards.

    With ``zero_weights``, matrices that would need a float32 copy are zeros that take no memory.
    """
    modules = list(model.modules())
    with ExitStack() as undo:
        undo.enter_context(_exclusive(modules))
        state = ModelState(modules, arguments)
        devices = {t.device for t in state.weights if t.device.type == "cuda"}
        undo.enter_context(torch.random.fork_rng(devices=list(devices)))
        undo.enter_context(float32_defaults())
        undo.enter_context(torch.no_grad())
        modes = [getattr(module, "training", False) for module in modules]  # frozen ones have none
        undo.callback(finish, _give_back, model, modules, modes, state)
        for tensor in filter(needs_float32, state.weights):
            if zero_weights and tensor.ndim > 1:
                tensor.data = torch.zeros((), device=tensor.device).expand(tensor.shape)
            tensor.data = tensor.data.float()
        if any(modes):
            with StateGuard(state).active():
                _switch(model, training=False)
        for module in modules:
            if isinstance(module, nn.DataParallel):  # with no devices it calls its module directly
                module.device_ids = []
        yield state


def _switch(model: nn.Module, training: bool) -> None:
    try:
        model.train() if training else model.eval()
    except NotImplementedError:  # torch.export's modules, whose graph fixes the mode
        for module in model.modules():
            module.training = training


def _give_back(
    model: nn.Module, modules: list[nn.Module], modes: list[bool], state: ModelState
) -> None:
    try:
        if modes[0] and not state.tensors_changed():
            with StateGuard(state).active():
                _switch(model, training=True)  # an override may have more to undo than the flags
    finally:
        state.restore()
        for module, mode in zip(modules, modes, strict=True):
            if getattr(module, "training", False) != mode:
                module.training = mode


@contextmanager
def _exclusive(modules: list[nn.Module]) -> Iterator[None]:
    """Make threads take turns with one model. They work side by side on different ones."""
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
    plain = [value for value in vars(module).values() if issubclass(type(value), Tensor)]
    return [*(weight for _, weight in registered_weights(module)), *plain]


def needs_float32(tensor: Tensor) -> bool:
    return tensor.is_floating_point() and tensor.dtype != torch.float32
