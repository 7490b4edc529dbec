"""Replaces files all at once or not at all."""

from __future__ import annotations

import errno
import os
import shutil
import signal
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import BinaryIO

StrPath = str | os.PathLike[str]


@contextmanager
def replacing(*paths: StrPath, keep: Iterable[StrPath] = ()) -> Iterator[list[BinaryIO]]:
    """Yield a file for each path. They take the paths' places only once all are written.

    ``keep`` lists the inputs of the work. No path may lead to one of them, even by a link.
    """
    targets = [Path(os.path.realpath(path)) for path in paths]
    inputs = [Path(path) for path in keep if os.path.exists(path)]  # noqa: PTH110, never raises
    for target in targets:
        if not target.parent.is_dir():
            raise FileNotFoundError(errno.ENOENT, "its folder does not exist", str(target))
        if os.path.lexists(target) and not target.is_file():
            raise OSError(errno.EINVAL, "it is a folder or a device, not a file", str(target))
        if targets.count(target) > 1:
            raise OSError(errno.EINVAL, "it is named for two different files", str(target))
        for same in filter(target.samefile, inputs) if target.exists() else ():
            reason = f"that would replace the input {same}. Choose another name"
            raise OSError(errno.EEXIST, reason, str(target))
    drafts = [_beside(target, "partial") for target in targets]
    try:
        with ExitStack() as stack:
            yield [stack.enter_context(draft.open("xb")) for draft in drafts]
        with _signals_held():
            _put_in_place(drafts, targets)
    finally:
        for draft in drafts:
            draft.unlink(missing_ok=True)


def _beside(target: Path, kind: str) -> Path:
    return target.with_name(f".{os.urandom(8).hex()}.{kind}")


def _put_in_place(drafts: Sequence[Path], targets: Sequence[Path]) -> None:
    """Rename the drafts. If one rename fails, the earlier files come back."""
    moves = dict(zip(targets, drafts, strict=True))
    earlier = {target: _beside(target, "earlier") for target in targets if target.exists()}
    for target in earlier:
        shutil.copymode(target, moves[target])
    if len(moves) == 1:
        drafts[0].replace(targets[0])
        return
    try:
        # All earlier files leave first, so that even a killed process never mixes old and new.
        for target, aside in earlier.items():
            target.rename(aside)
        for target, draft in moves.items():
            draft.replace(target)
    except BaseException:
        for target, draft in moves.items():
            if not draft.exists():
                target.unlink(missing_ok=True)
        for target, aside in earlier.items():
            if aside.exists():
                aside.rename(target)
        raise
    for aside in earlier.values():
        aside.unlink()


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
