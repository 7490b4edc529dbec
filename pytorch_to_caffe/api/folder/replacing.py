"""Writes a folder whole or not at all."""

from __future__ import annotations

import errno
import os
import tempfile
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path


@contextmanager
def replacing_folder(folder: Path, earlier: Collection[str]) -> Iterator[Path]:
    """Yield a draft, whose files then take the place of the ``earlier`` ones in the folder.

    Its other files stay, and none of them is overwritten.
    """
    folder = Path(os.path.realpath(folder))
    nearest = next(path for path in (folder, *folder.parents) if path.exists())
    if not nearest.is_dir():
        raise OSError(errno.ENOTDIR, f"{nearest} is a file, not a folder")
    with tempfile.TemporaryDirectory(".partial", ".", nearest) as scratch:
        draft = Path(scratch, "draft")
        draft.mkdir()
        yield draft
        if nearest == folder:
            _exchange(folder, earlier, draft, Path(scratch, "earlier"))
        else:
            folder.parent.mkdir(parents=True, exist_ok=True)
            draft.rename(folder)


def files_in(folder: Path) -> list[str]:
    return sorted(p.relative_to(folder).as_posix() for p in folder.rglob("*") if p.is_file())


def _exchange(folder: Path, earlier: Collection[str], draft: Path, aside: Path) -> None:
    new = files_in(draft)
    # A file behind a link lies elsewhere, so it is not this folder's to replace.
    old = {name for name in earlier if (p := folder / name).is_file() and p.resolve() == p}
    for name in new:
        path = folder / name
        if (name not in old and os.path.lexists(path)) or path.resolve() != path:
            reason = f"that would replace {name}, which no deployment wrote. Choose another folder"
            raise OSError(errno.EEXIST, reason)
    # All earlier files leave first, so that even a killed process never mixes old and new.
    moves = [(folder / name, aside / name) for name in old]
    moves += [(draft / name, folder / name) for name in new]
    started = []
    try:
        for source, place in moves:
            place.parent.mkdir(parents=True, exist_ok=True)
            started.append((source, place))
            source.rename(place)
    except BaseException:
        for source, place in reversed(started):
            if not source.exists():
                place.rename(source)
        raise
    finally:
        inner = {parent for name in {*old, *new} for parent in Path(name).parents[:-1]}
        for parent in sorted(inner, reverse=True):
            with suppress(OSError):  # it is not empty
                (folder / parent).rmdir()
