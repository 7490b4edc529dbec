"""Reads tensors from ``.npy`` and ``.npz`` files, which are never unpickled."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ..diagnostics.wording import listed, one_line
from .errors import DataError

Names = Sequence[str | None]


def read_arrays(path: Path) -> list[tuple[str | None, Tensor]]:
    """Give each array with its name, if it was saved with one."""
    try:
        if path.exists() and not path.is_file():
            raise DataError(f"{path} is no regular file. Give a .npy or .npz file.")
        file = path.open("rb")
    except OSError as error:
        raise DataError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
    with file:
        if not file.read(6).startswith((b"\x93NUMPY", b"PK")):
            raise DataError(f"{path} is no .npy or .npz file. Write it with numpy.save or savez.")
        file.seek(0)
        try:
            content = np.load(file, allow_pickle=False)
            arrays = {"arr_0": content} if isinstance(content, np.ndarray) else dict(content)
        except Exception as error:  # damage surfaces as any of a dozen types
            if "allow_pickle" in str(error):
                raise _not_numbers(path) from error
            raise DataError(
                f"{path} is truncated or damaged ({one_line(error)}). Copy or save it again."
            ) from error
    if not arrays:
        raise _not_numbers(path)
    return [
        (None if name == f"arr_{position}" else name, _tensor(array, path))
        for position, (name, array) in enumerate(arrays.items())
    ]


def read_samples(
    path: Path, example: Sequence[Tensor], names: Names = ()
) -> list[tuple[Tensor, ...]]:
    """Read a file with one array for each input. It may hold several samples."""
    names = names if len(names) == len(example) else [None] * len(example)
    arrays = _in_order(read_arrays(path), names, path)
    columns = [_split(array, like, path) for array, like in zip(arrays, example, strict=True)]
    if len(set(map(len, columns))) > 1:
        counts = listed(str(len(column)) for column in columns)
        raise DataError(f"The arrays in {path} hold {counts} samples. Give each as many.")
    return list(zip(*columns, strict=True))


def read_input(path: Path, like: Tensor) -> Tensor:
    """Read a file that holds one input of one sample."""
    (tensor,), *more = read_samples(path, [like])
    if more:
        raise DataError(f"{path} holds {len(more) + 1} samples. Save each in a file of its own.")
    return tensor


def _in_order(arrays: list[tuple[str | None, Tensor]], names: Names, path: Path) -> list[Tensor]:
    by_name = dict(arrays)
    if all(name and name in by_name for name in names):
        return [by_name[name] for name in names]
    if len(arrays) != len(names) or (len(names) > 1 and all(names) and all(by_name)):
        given, wanted = (
            listed(name or "(unnamed)" for name in group)
            for group in ([name for name, _ in arrays], names)
        )
        raise DataError(
            f"{path} holds the arrays {given}, and the model's inputs are {wanted}. Save one "
            "array for each input with numpy.savez, or list a file for each input on each line."
        )
    return [tensor for _, tensor in arrays]


def _split(array: Tensor, example: Tensor, path: Path) -> Sequence[Tensor]:
    if array.shape == example.shape:
        return [array]
    if array.ndim and array.numel() and example.ndim:
        if array.shape[1:] == example.shape[1:]:
            return array.split(len(example))
        if array.shape == example.shape[1:]:
            return [array[None]]
    if array.ndim and array.numel() and array.shape[1:] == example.shape:
        return array.unbind()
    raise DataError(
        f"{path} holds an array of shape {list(array.shape)}, for an input of shape "
        f"{list(example.shape)}. Save one such input, or several along the first axis."
    )


def _tensor(array: NDArray[Any], path: Path) -> Tensor:
    if not isinstance(array, np.ndarray) or array.dtype.kind not in "fiub":
        raise _not_numbers(path)
    dtype = np.float32 if array.dtype.kind == "f" else array.dtype.newbyteorder("=")
    return torch.from_numpy(array.astype(dtype, order="C"))


def _not_numbers(path: Path) -> DataError:
    return DataError(f"{path} does not hold arrays of numbers. Save floats, integers or booleans.")
