"""Lets a command write all of its files or none."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from caffe_proto import transaction

from ..diagnostics import SaveError


@contextmanager
def drafts_of(files: Mapping[str, Path], inputs: Iterable[Path]) -> Iterator[dict[str, Path]]:
    """Yield a draft for each file, by the same key. They replace the files if the block succeeds.

    A file that is one of the ``inputs`` is refused before the block starts.
    """
    try:
        with transaction(keep=inputs) as saving:
            yield {kind: saving.draft(path) for kind, path in files.items()}
    except OSError as error:
        cause = error.__context__ if isinstance(error, SaveError) else error  # it names a draft
        named = [path for path in files.values() if os.path.realpath(path) == error.filename]
        raise SaveError.of(named or files.values(), cause or error) from error
