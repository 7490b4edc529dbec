"""Data for a model with a state: sequences of frames, and the states that they lead to."""

from __future__ import annotations

import itertools
import os
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..diagnostics.progress import tracked
from .arrays import read_samples
from .errors import DataError
from .limits import gathered
from .loading import Data, Stated, parts_of
from .paths import LIST_ENDINGS, find_files, holds_arrays
from .photographs import Photographs
from .samples import Part, Samples

LONG_RUN = 200
"""Frames after which a slow state has settled, and a drift shows."""

_MOST_STATES = 120
Frames = list[tuple[Part, ...]]


def load_sequences(
    data: Data,
    example: Sequence[Tensor],
    preprocess: Stated,
    state: Collection[int],
    load: Callable[[Data, Sequence[Tensor], Stated], Samples],
) -> list[Samples]:
    """Load each sequence. A frame that brings no state gets the example's, which is not used.

    A sequence is a folder of frames, a list of them, or a tensor with more rows than the example.
    """
    if isinstance(data, Samples):
        return [data]
    taken = [x for position, x in enumerate(example) if position not in state]
    found = list(_sequences(data.source if isinstance(data, Photographs) else data, taken))

    def whole(parts: tuple[Part, ...]) -> tuple[Part, ...]:
        if len(parts) != len(taken):
            return parts
        given = iter(parts)
        return tuple(x if position in state else next(given) for position, x in enumerate(example))

    frames = [whole(parts) for sequence in found for parts in sequence]
    samples = load(
        replace(data, source=frames) if isinstance(data, Photographs) else frames,
        example,
        preprocess,
    )
    if samples.image_inputs and len(taken[0]) > 1:
        raise DataError("Frames of a stream come one at a time. Give an example of one image.")
    ends = itertools.accumulate(map(len, found), initial=0)
    return [samples[start:end] for start, end in itertools.pairwise(ends)]


def with_states(
    sequences: Sequence[Samples],
    state: Mapping[int, int],
    run: Callable[[Sequence[Tensor]], Sequence[Any]],
) -> Samples:
    """Give frames with the states that occur: in each sequence from zeros, and in a long run."""
    every = sequences[0].followed_by(sequences[1:])
    is_short = max(map(len, sequences)) < LONG_RUN
    runs = [*sequences, *([every.repeated(LONG_RUN)] if is_short else ())]
    stride = -(-sum(map(len, runs)) // _MOST_STATES)
    found = []
    for frames in tracked(runs, "Running the sequences"):
        held = {position: torch.zeros_like(frames[0][position]) for position in state}
        for number, sample in enumerate(frames):
            if number % stride == 0 or number == len(frames) - 1:
                found.append(frames[number : number + 1].with_tensors(held))
            outputs = run([held[n].clone() if n in held else x for n, x in enumerate(sample)])
            held = {
                n: torch.as_tensor(outputs[state[n]]).detach().cpu().to(x.dtype)
                for n, x in held.items()
            }
    return found[0].followed_by(found[1:])


def _sequences(data: Any, example: Sequence[Tensor]) -> Iterator[Frames]:
    is_many = isinstance(data, Iterable) and not isinstance(
        data, (str, Tensor, np.ndarray, Mapping)
    )
    single: Frames = []
    for item in gathered(data) if is_many else [data]:
        if isinstance(item, list):
            found = [[frame for frames in _sequences(item, example) for frame in frames]]
        elif isinstance(item, (str, os.PathLike)):
            found = list(_in_files(item, example))
        else:
            found = [_frames(parts_of(item), example)]
        if len(found) == len(found[0]) == 1 and not isinstance(item, list):
            single += found[0]
        else:
            yield from filter(None, found)
    yield from [single] if single else ()


def _in_files(source: str | os.PathLike[str], example: Sequence[Tensor]) -> Iterator[Frames]:
    """Each folder is a sequence. Its frames are in the order of their numbers: 9 before 10."""
    entries = [entry.paths for entry in find_files(source, len(example))]
    if Path(source).suffix.lower() not in LIST_ENDINGS:
        entries.sort(
            key=lambda paths: (
                paths[0].parent,
                re.sub(r"\d+", lambda n: n[0].zfill(20), paths[0].name),
            )
        )
    for _, of_folder in itertools.groupby(entries, lambda paths: paths[0].parent):
        yield from _sequences_of_files(list(of_folder), example)


def _sequences_of_files(
    entries: list[tuple[Path, ...]], example: Sequence[Tensor]
) -> Iterator[Frames]:
    if not all(len(paths) == 1 and holds_arrays(paths[0]) for paths in entries):
        yield list(entries)
        return
    files = [
        [f for parts in read_samples(paths[0], example, ()) for f in _frames(parts, example)]
        for paths in entries
    ]
    yield from files if max(map(len, files)) > 1 else [[frame for (frame,) in files]]


def _frames(parts: Sequence[Part], example: Sequence[Tensor]) -> Frames:
    """Cut tensors that hold several frames."""

    def cut(part: Part, like: Tensor) -> Sequence[Part]:
        if not isinstance(part, Tensor) or not like.ndim:
            return [part]
        return part.unbind() if part.ndim > like.ndim else part.split(len(like))

    if len(parts) != len(example):
        return [tuple(parts)]
    columns = list(map(cut, parts, example))
    if len(set(map(len, columns))) > 1:
        raise DataError(
            "The inputs of a sequence have different lengths. Give each a row for each frame."
        )
    return list(zip(*columns, strict=True))
