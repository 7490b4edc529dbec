"""Replaces files all at once or not at all."""

from __future__ import annotations

import errno
import itertools
import os
import shutil
import signal
import stat
import tempfile
import threading
import zlib
from collections.abc import Collection, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

StrPath = str | os.PathLike[str]

BACKUP_SUFFIX = ".bak"

_STOPS = [number for number in signal.Signals if number.name in ("SIGINT", "SIGTERM", "SIGHUP")]


@contextmanager
def transaction(keep: Iterable[StrPath] = ()) -> Iterator[Transaction]:
    """Yield a transaction. Its drafts take their places only if the block succeeds.

    ``keep`` lists the inputs of the work. None of them is replaced, even through a link.
    """
    with _unwinding_on_signals(), ExitStack() as cleanup:
        changes = Transaction(keep, cleanup)
        yield changes
        with _signals_held():
            changes.commit()
            cleanup.close()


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
        drafts = self._drafts_in(target.parent, target.name)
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
        return self._drafts_in(folder, "")

    def set_aside(self, path: Path) -> Path:
        """Keep a file under another name, such as ``NAME.1.bak``, and give that path."""
        path = path.parent.resolve() / path.name
        self._require_no_input(path)
        backups = (Path(f"{path}.{number}{BACKUP_SUFFIX}") for number in itertools.count(1))
        self._leaving[path] = next(itertools.filterfalse(os.path.lexists, backups))
        return self._leaving[path]

    def replace_in(self, folder: Path, drafts: Path, earlier: Collection[str], record: str) -> None:
        """Let the files in ``drafts`` take the place of a folder's ``earlier`` files.

        Its other files stay, and none of them is overwritten. The file ``record``, which lists the
        others, leaves last and arrives first. So after SIGKILL the next save still knows them.
        """
        folder = folder.resolve()
        for name in sorted(earlier, key=lambda name: name == record):
            self._remove(folder / name, drafts)
        for name in sorted(files_in(drafts), key=lambda name: name != record):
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
        self._keep_modes()
        # All earlier files leave first, so that even a killed process never mixes old and new.
        moves = [*self._leaving.items(), *((draft, to) for to, draft in self._arriving.items())]
        if len(self._arriving) == 1 and self._leaving.keys() == self._arriving.keys():
            moves = moves[-1:]  # one rename replaces it, and it is never absent
        with ExitStack() as undo:
            for source, place in moves:
                for parent in reversed(place.parents):
                    if not parent.exists():
                        self._make_folder(parent)
                source.replace(place)
                undo.callback(place.replace, source)
            undo.pop_all()

    def _keep_modes(self) -> None:
        """Give each file its predecessor's mode, or else no more rights than its like had."""
        modes = {path: path.stat().st_mode for path in self._leaving}
        allowed: dict[str, int] = {}
        for path, mode in modes.items():
            allowed[path.suffix] = allowed.get(path.suffix, 0o777) & (mode | stat.S_IRWXU)
        for target, draft in self._arriving.items():
            limited = draft.stat().st_mode & allowed.get(target.suffix, -1)
            if (mode := modes.get(target, limited)) != draft.stat().st_mode:
                draft.chmod(stat.S_IMODE(mode))

    def _remove(self, path: Path, drafts: Path) -> None:
        self._require_no_input(path)
        self._leaving[path] = drafts.with_name(f"earlier{len(self._leaving)}")

    def _require_no_input(self, path: Path) -> None:
        if same := self._inputs.get(_identity(path)):
            reason = f"that would replace the input {same}. Choose another name"
            raise OSError(errno.EEXIST, reason, str(path))

    def _drafts_in(self, folder: Path, name: str) -> Path:
        """Make a hidden folder for the drafts of ``name``, and lock it while this save lasts.

        Another such folder belongs to a save that is under way, or to one that was killed.
        """
        from filelock import FileLock, Timeout  # slow to import

        start, end = f".{zlib.crc32(os.fsencode(name)):08x}-", ".partial"
        temporary = tempfile.TemporaryDirectory(end, start, folder.absolute())
        hidden = Path(self._cleanup.enter_context(temporary))
        self._cleanup.enter_context(FileLock(hidden / "lock"))
        for other in set(hidden.parent.glob(f"{start}*{end}")) - {hidden}:
            try:
                FileLock(other / "lock", timeout=0).acquire().lock.release()
            except (Timeout, PermissionError):  # another user's draft cannot be opened
                reason = f"another save to it is under way, in {other.name}. Wait for its end"
                raise OSError(errno.EBUSY, reason, str(folder / name)) from None
            shutil.rmtree(other, ignore_errors=True)
        (hidden / "drafts").mkdir()
        return hidden / "drafts"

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
def _unwinding_on_signals() -> Iterator[None]:
    """Let a signal that would end the process at once first leave the block, which cleans up."""
    fatal = [number for number in _STOPS if signal.getsignal(number) is signal.SIG_DFL]
    with _deferring(fatal, interrupt=True):
        yield


@contextmanager
def _signals_held() -> Iterator[None]:
    """Delay Ctrl-C, ``kill`` and a hang-up until the block ends."""
    known = [number for number in _STOPS if signal.getsignal(number) is not None]  # or set in C
    with _deferring(known, interrupt=False):
        yield


@contextmanager
def _deferring(numbers: Iterable[int], interrupt: bool) -> Iterator[None]:
    """Raise these signals only after the block. With ``interrupt``, each ends it at once."""
    arrived: list[int] = []

    def note(number: int, _: object) -> None:
        arrived.append(number)
        if interrupt:
            raise KeyboardInterrupt

    try:
        with ExitStack() as handlers:
            if threading.current_thread() is threading.main_thread():  # no other receives them
                for number in numbers:
                    handlers.callback(signal.signal, number, signal.signal(number, note))
            yield
    finally:
        for number in arrived:
            signal.raise_signal(number)
