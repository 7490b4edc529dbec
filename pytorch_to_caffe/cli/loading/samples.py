"""Reads the user's own inputs to verify on."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from torch import Tensor

from ...diagnostics.wording import listed
from .arrays import read_arrays
from .failures import LoadError
from .inputs import Inputs


def load_samples(path: Path, inputs: Inputs) -> list[tuple[Tensor, ...]]:
    """A file has one array for each input. It may hold several samples, stacked or batched."""
    arrays = _in_order(read_arrays(path), inputs, path)
    columns = [_split(a, example, path) for a, (_, example) in zip(arrays, inputs, strict=True)]
    if len(set(map(len, columns))) > 1:
        counts = listed(str(len(column)) for column in columns)
        raise LoadError(f"The arrays in {path} hold {counts} samples. Give each as many.")
    return list(zip(*columns, strict=True))


def _in_order(arrays: list[tuple[str | None, Tensor]], inputs: Inputs, path: Path) -> list[Tensor]:
    names, by_name = [name for name, _ in inputs], dict(arrays)
    if all(name and name in by_name for name in names):
        return [by_name[name] for name in names]
    if len(arrays) != len(names) or (len(names) > 1 and all(names) and all(by_name)):
        given, wanted = (listed(n or "(unnamed)" for n, _ in pairs) for pairs in (arrays, inputs))
        raise LoadError(
            f"{path} holds the arrays {given}, and the model's inputs are {wanted}. "
            "Save one array for each input, with numpy.savez."
        )
    return [tensor for _, tensor in arrays]


def _split(array: Tensor, example: Tensor, path: Path) -> Sequence[Tensor]:
    if array.shape == example.shape:
        return [array]
    if array.ndim and array.numel():
        if array.shape[1:] == example.shape:
            return array.unbind()
        if array.shape[1:] == example.shape[1:] and len(array) % len(example) == 0:
            return array.split(len(example))
    raise LoadError(
        f"{path} holds an array of shape {list(array.shape)}, for an input of shape "
        f"{list(example.shape)}. Save one such input, or several along the first axis."
    )
