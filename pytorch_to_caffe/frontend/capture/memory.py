"""Turns views and in-place writes into plain data flow.

What is tracked is storage, not tensor objects. So every alias of an activation is one too, however
it was made, and a write through any of them reaches all the others.
"""

from __future__ import annotations

import functools
import weakref
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch

from ...torch_private import has_storage
from .trace import READ_VIEW, WRITE_VIEW, Constant, Layout, Symbol

Record = Callable[[str, tuple[Any, ...], Layout], Symbol]


@dataclass(eq=False)
class _Storage:
    root: Layout
    """The view through which ``contents`` is seen."""
    alive: weakref.ref[Any]
    """Its callback forgets this entry. One written in Python could swallow a Ctrl-C halfway."""
    contents: Symbol | None = None  # None while the storage is constant
    views: dict[Layout, Symbol] = field(default_factory=dict)
    readers: list[Constant] = field(default_factory=list)
    predates_pass: bool = False
    blank: bool = False  # made as zeros, and not written since
    left_over: bool = False  # an earlier pass wrote it last
    shown: torch.Tensor | None = None  # its bytes when another thread could first reach it


class Memory:
    """Knows which symbol each live tensor holds. It keeps no activation alive."""

    def __init__(self, record: Record, before_state_write: Callable[[torch.Tensor], None]) -> None:
        self._record = record
        self._before_state_write = before_state_write
        self._storages: dict[int, _Storage] = {}
        self._computed: set[weakref.ref[torch.UntypedStorage]] = set()
        self._older: list[int] = []  # the storages that no recorded operator made

    def start_pass(self) -> None:
        for raw in self._live():
            self._storages[id(raw)].left_over = True

    def forget_left_over(self, tensor: torch.Tensor) -> None:
        """Make an earlier pass's scratch buffer a constant again, as all of it is being filled."""
        storage = self._known(tensor)
        if storage is not None and storage.left_over and _is_whole(tensor):
            storage.contents, storage.views, storage.left_over = None, {}, False

    def is_activation(self, tensor: torch.Tensor) -> bool:
        storage = self._known(tensor)
        return storage is not None and storage.contents is not None and tensor.numel() > 0

    @staticmethod
    def is_alias(result: Any, tensor: torch.Tensor) -> bool:
        """Whether a view operator returned views of ``tensor``, and no copy."""
        views = result if isinstance(result, (list, tuple)) else [result]
        return has_storage(tensor) and all(
            has_storage(view) and view.untyped_storage() is tensor.untyped_storage()
            for view in views
        )

    def meet(self, tensors: Iterable[torch.Tensor]) -> None:
        """Note that constants were used, so that those of unknown origin count as outsiders."""
        for tensor in filter(has_storage, tensors):
            self._storage(tensor, predates_pass=True)

    def read(self, tensor: torch.Tensor) -> Symbol | Constant:
        if not has_storage(tensor):
            return Constant(tensor)
        storage = self._storage(tensor, predates_pass=True)
        if storage.contents is None or tensor.numel() == 0:
            if not storage.predates_pass and not tensor.untyped_storage().resizable():
                return Constant(tensor.clone())  # NumPy owns it, and may change it unseen
            storage.readers.append(Constant(tensor.detach()))
            return storage.readers[-1]
        layout = Layout.of(tensor)
        if layout not in storage.views:
            arguments = (storage.contents, storage.root, layout)
            storage.views[layout] = self._record(READ_VIEW, arguments, layout)
        return storage.views[layout]

    def define(self, tensor: torch.Tensor, symbol: Symbol) -> None:
        """Note that an operator returned ``tensor``, either new or as a view."""
        if tensor.numel() and has_storage(tensor):
            storage = self._storage(tensor)
            storage.contents = storage.contents or symbol
            storage.views[Layout.of(tensor)] = symbol
            self._note_computed(tensor)

    def define_constant(self, tensor: torch.Tensor, blank: bool) -> None:
        if has_storage(tensor) and self._known(tensor) is None:
            self._storage(tensor).blank = blank

    def before_write(self, tensor: torch.Tensor) -> None:
        """Keep what the trace or the user's model still needs of the old values."""
        if not has_storage(tensor):
            return
        storage = self._storage(tensor, predates_pass=True)
        for reader in storage.readers:
            reader.tensor = reader.tensor.clone()
        if storage.predates_pass:
            self._before_state_write(tensor)
        storage.readers, storage.blank, storage.shown = [], False, None

    def before_unseen_write(self, tensor: torch.Tensor) -> None:
        """Prepare for code outside PyTorch, which may change a tensor that the model keeps."""
        if has_storage(tensor) and self._storage(tensor, predates_pass=True).predates_pass:
            self.before_write(tensor)

    def write(self, tensor: torch.Tensor, value: Symbol | Constant) -> None:
        """Note that ``tensor`` is about to hold ``value``."""
        storage, layout = self._storage(tensor, predates_pass=True), Layout.of(tensor)
        storage.left_over = False
        if _is_whole(tensor) or (layout == storage.root and storage.contents is not None):
            storage.root = layout
            storage.contents = value if isinstance(value, Symbol) else None
        else:
            old = storage.contents or self._constant_root(tensor, storage)
            arguments = (old, storage.root, layout, value)
            storage.contents = self._record(WRITE_VIEW, arguments, storage.root)
        storage.views = {layout: value} if isinstance(value, Symbol) else {}
        if storage.contents is not None:
            storage.views[storage.root] = storage.contents
            self._note_computed(tensor)

    def written_unseen(self, tensor: torch.Tensor) -> bool:
        """Whether code outside PyTorch, such as a C++ extension, filled a blank tensor."""
        storage = self._known(tensor)
        if storage is None or not storage.blank or storage.contents or not tensor.any():
            return False
        storage.blank = False
        return True

    @property
    def outsiders(self) -> int:
        """Count the storages met so far that no operator of a recorded pass made."""
        return len(self._older)

    def met_others_than(self, tensors: Iterable[torch.Tensor]) -> bool:
        """Whether the pass read a tensor that it did not make, and that is none of these."""
        return not storage_ids(tensors).issuperset(self._older)

    def holds_activations(self) -> bool:
        """Whether anything still refers to an activation."""
        return bool(self._computed)

    def show_to_threads(self, buffers: Sequence[torch.Tensor]) -> None:
        """Copy the live activations and ``buffers``, to notice if another thread changes one."""
        self.meet(buffers)
        for raw in [*self._live(), *(tensor.untyped_storage() for tensor in buffers)]:
            if (storage := self._storages[id(raw)]).shown is None:
                storage.shown = as_bytes(raw).clone()

    def written_by_thread(self, tensor: torch.Tensor) -> bool:
        storage = self._known(tensor)
        if storage is None or storage.shown is None:
            return False
        return not torch.equal(storage.shown, as_bytes(tensor.untyped_storage()))

    def is_foreign_alias(self, tensor: torch.Tensor) -> bool:
        """Whether an activation's memory came back as another storage, as through DLPack."""
        if not has_storage(tensor) or self._known(tensor) or tensor.untyped_storage().resizable():
            return False
        address = tensor.untyped_storage().data_ptr()
        return any(0 <= address - raw.data_ptr() < raw.nbytes() for raw in self._live())

    def _live(self) -> list[torch.UntypedStorage]:
        return [raw for alive in list(self._computed) if (raw := alive()) is not None]

    def _note_computed(self, tensor: torch.Tensor) -> None:
        self._computed.add(weakref.ref(tensor.untyped_storage(), self._computed.discard))

    def _constant_root(self, tensor: torch.Tensor, storage: _Storage) -> Constant:
        count = tensor.untyped_storage().nbytes() // tensor.element_size()
        if torch.Size(storage.root.shape).numel() != count or storage.predates_pass:
            storage.root = Layout((count,), (1,), 0, tensor.dtype)
        return Constant(tensor.as_strided(*storage.root[:3]).clone())

    def _known(self, tensor: torch.Tensor) -> _Storage | None:
        return self._storages.get(id(tensor.untyped_storage())) if has_storage(tensor) else None

    def _storage(self, tensor: torch.Tensor, predates_pass: bool = False) -> _Storage:
        raw, storages = tensor.untyped_storage(), self._storages
        key = id(raw)
        if key not in storages:
            alive = weakref.ref(raw, functools.partial(storages.pop, key))
            storages[key] = _Storage(Layout.of(tensor), alive, predates_pass=predates_pass)
            if predates_pass and tensor.numel():
                self._older.append(key)
        return storages[key]

    def close(self) -> None:
        self._storages.clear()
        self._computed.clear()
        del self._record  # a cycle through the recorder would keep the model's weights alive


def _is_whole(tensor: torch.Tensor) -> bool:
    return tensor.numel() * tensor.element_size() == tensor.untyped_storage().nbytes()


def storage_ids(tensors: Iterable[torch.Tensor]) -> set[int]:
    return {id(tensor.untyped_storage()) for tensor in tensors if has_storage(tensor)}


def as_bytes(storage: torch.UntypedStorage) -> torch.Tensor:
    return torch.empty(0, dtype=torch.uint8, device=storage.device).set_(storage)
