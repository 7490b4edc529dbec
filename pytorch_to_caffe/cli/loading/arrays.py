"""Reads tensors from ``.npy`` and ``.npz`` files, which are never unpickled."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ...diagnostics.wording import one_line
from .failures import LoadError, damaged, opened


def read_arrays(path: Path) -> list[tuple[str | None, Tensor]]:
    """Each array with its name, if it was saved with one."""
    with opened(path) as file:
        if not file.read(6).startswith((b"\x93NUMPY", b"PK")):
            raise LoadError(f"{path} is no .npy or .npz file. Write it with numpy.save or savez.")
        file.seek(0)
        try:
            content = np.load(file, allow_pickle=False)
            arrays = {"arr_0": content} if isinstance(content, np.ndarray) else dict(content)
        except Exception as error:  # damage surfaces as any of a dozen types
            if "allow_pickle" in str(error):
                raise _not_numbers(path) from error
            raise damaged(path, one_line(error)) from error
    if not arrays:
        raise _not_numbers(path)
    return [
        (None if name == f"arr_{position}" else name, _tensor(array, path))
        for position, (name, array) in enumerate(arrays.items())
    ]


def _tensor(array: NDArray[Any], path: Path) -> Tensor:
    if not isinstance(array, np.ndarray) or array.dtype.kind not in "fiub":
        raise _not_numbers(path)
    dtype = np.float32 if array.dtype.kind == "f" else array.dtype.newbyteorder("=")
    return torch.from_numpy(array.astype(dtype, order="C"))


def _not_numbers(path: Path) -> LoadError:
    return LoadError(f"{path} does not hold arrays of numbers. Save floats, integers or booleans.")
