"""Keeps this machine's folders out of the files that users pass on."""

from __future__ import annotations

import functools
import os
import re
from pathlib import Path
from typing import Any

# A path inside a sentence ends with a file's ending, or else at the next space.
_PATH = re.compile(
    r"""(?<![^\s('"=])(?:/|[A-Za-z]:\\)(?:[^\n:'"()]*?\.\w+\b(?![/\\.]\w)|[^\s:'"(),]+)"""
)


@functools.cache
def portable(file: str) -> str:
    """Name a file from its Python package on, such as ``torchvision/models/resnet.py``."""
    path = Path(file)
    root = next((up for up in path.parents if not os.path.isfile(up / "__init__.py")), path.parent)  # noqa: PTH113
    return path.relative_to(root).as_posix() if file else ""


def without_paths(document: Any) -> Any:
    """Shorten each absolute path of this machine in a text, or in the texts of a JSON document."""
    if isinstance(document, dict):
        return {key: without_paths(value) for key, value in document.items()}
    if isinstance(document, list | tuple):
        return list(map(without_paths, document))
    if not isinstance(document, str) or not _PATH.search(document):
        return document  # so a Message keeps its parts
    if os.path.isabs(document) and os.path.lexists(document):  # noqa: PTH117
        return portable(document)
    return _PATH.sub(_shortened, document)


def _shortened(found: re.Match[str]) -> str:
    is_local = any(map(os.path.lexists, Path(found[0]).parents[:-1]))
    return portable(found[0]) if is_local else found[0]
