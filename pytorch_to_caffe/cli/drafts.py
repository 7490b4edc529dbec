"""Lets a command write all of its files or none."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from caffe_proto import replacing

from ..diagnostics import SaveError


@contextmanager
def drafts_of(files: Mapping[str, Path]) -> Iterator[dict[str, Path]]:
    """A draft for each file, under the same key. They replace the files if the block succeeds."""
    try:
        with replacing(*files.values()) as opened:
            for file in opened:
                file.close()
            yield {kind: Path(file.name) for kind, file in zip(files, opened, strict=True)}
    except OSError as error:
        cause = error.__context__ if isinstance(error, SaveError) else error  # it names a draft
        named = [path for path in files.values() if str(path.resolve()) == error.filename]
        raise SaveError.of(named or files.values(), cause or error) from error
