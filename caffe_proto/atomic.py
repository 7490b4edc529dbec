"""Replaces files all at once or not at all."""

from __future__ import annotations

import errno
import os
import shutil
import signal
import tempfile
import threading
from collections.abc import Collection, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

StrPath = str | os.PathLike[str]


@contextmanager
def transaction(keep: Iterable[StrPath] = ()) -> Iterator[Transaction]:
    """Yield a transaction. Its drafts take their places only if the block succeeds.

    ``keep`` lists the inputs of the work. None of them is replaced, even through a link.
    """
    with ExitStack() as cleanup:
        changes = Transaction(keep, cleanup)
        yield changes
        with _signals_held():
            changes.commit()


class Transaction:
    """Drafts in hidden folders, and the renames that put them in place."""

    def __init__(self, keep: Iterable[StrPath], cleanup: ExitStack) -> None:
        self._inputs = {_identity(path): path for path in keep if os.path.exists(path)}  # noqa: PTH110
        self._cleanup = cleanup
        self._leaving: dict[Path, Path] = {}
        """Where each earlier file goes."""
        self._arriving: dict[Path, Path] = {}
        """The draft of each new file."""

    def draft(self, path: StrPath) -> Path:
        """Give the path at which to write one file."""
        target = Path(os.path.realpath(path))
        if not target.parent.is_dir():
            raise FileNotFoundError(errno.ENOENT, "its folder does not exist", str(target))
        if os.path.lexists(target) and not target.is_file():
            raise OSError(errno.EINVAL, "it is a folder or a device, not a file", str(target))
        if target in self._arriving:
            raise OSError(errno.EINVAL, "it is named for two different files", str(target))
        drafts = self._drafts_in(target.parent)
        if target.exists():
            self._remove(target, drafts)
        self._arriving[target] = drafts / target.name
        return drafts / target.name

    def draft_folder(self, folder: Path) -> Path:
        """Give an empty folder in which to write the files for ``replace_in``."""
        for path in reversed([folder, *folder.parents]):
            if not path.exists():
                self._make_folder(path)
            elif not path.is_dir():
                raise OSError(errno.ENOTDIR, f"{path} is a file, not a folder")
        return self._drafts_in(folder)

    def replace_in(self, folder: Path, drafts: Path, earlier: Collection[str]) -> None:
        """Let the files in ``drafts`` take the place of a folder's ``earlier`` files.

        Its other files stay, and none of them is overwritten.
        """
        folder = folder.resolve()
        for path in (folder / name for name in earlier):
            if path.is_file() and path.resolve() == path:  # a file behind a link lies elsewhere
                self._remove(path, drafts)
        for name in files_in(drafts):
            path = folder / name
            if path not in self._leaving and (os.path.lexists(path) or path.resolve() != path):
                reason = f"{name} is in the way, and no earlier save wrote it. Move it"
                raise OSError(errno.EEXIST, f"{reason}, or choose another folder")
            self._arriving[path] = drafts / name
        emptied = {up for name in earlier for up in Path(name).parents[:-1]}
        for inner in sorted(emptied):  # the deepest is called first
            self._cleanup.callback(_remove_if_empty, folder / inner)

    def commit(self) -> None:
        """Rename the files. If one rename fails, the earlier files come back."""
        for target, draft in self._arriving.items():
            if target in self._leaving:
                shutil.copymode(target, draft)
        # All earlier files leave first, so that even a killed process never mixes old and new.
        moves = [*self._leaving.items(), *((draft, to) for to, draft in self._arriving.items())]
        if len({*self._leaving, *self._arriving}) == 1:
            moves = moves[-1:]  # one rename replaces it, and it is never absent
        with ExitStack() as undo:
            for source, place in moves:
                for parent in reversed(place.parents):
                    if not parent.exists():
                        self._make_folder(parent)
                source.replace(place)
                undo.callback(place.replace, source)
            undo.pop_all()

    def _remove(self, path: Path, drafts: Path) -> None:
        if same := self._inputs.get(_identity(path)):
            reason = f"that would replace the input {same}. Choose another name"
            raise OSError(errno.EEXIST, reason, str(path))
        self._leaving[path] = drafts.with_name(f"earlier{len(self._leaving)}")

    def _drafts_in(self, folder: Path) -> Path:
        hidden = self._cleanup.enter_context(tempfile.TemporaryDirectory(".partial", ".", folder))
        drafts = Path(hidden, "drafts").absolute()
        drafts.mkdir()
        return drafts

    def _make_folder(self, path: Path) -> None:
        path.mkdir(exist_ok=True)
        self._cleanup.callback(_remove_if_empty, path)


def files_in(folder: Path) -> list[str]:
    """List the files in and below a folder, by their paths from it."""
    return sorted(p.relative_to(folder).as_posix() for p in folder.rglob("*") if p.is_file())


def _identity(path: StrPath) -> tuple[int, int]:
    status = Path(path).stat()
    return status.st_dev, status.st_ino


def _remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()


@contextmanager
def _signals_held() -> Iterator[None]:
    """Delay Ctrl-C and ``kill`` until the block ends. Only the main thread receives them."""
    arrived: list[int] = []
    try:
        with ExitStack() as handlers:
            if threading.current_thread() is threading.main_thread():
                for number in (signal.SIGINT, signal.SIGTERM):
                    if (usual := signal.getsignal(number)) is not None:  # None: set outside Python
                        handlers.callback(signal.signal, number, usual)
                        signal.signal(number, lambda received, _: arrived.append(received))
            yield
    finally:
        for received in arrived:
            signal.raise_signal(received)
