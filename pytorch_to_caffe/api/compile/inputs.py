"""Settles what each input means, and takes a snapshot of the calibration data."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from ...ambient import float32_defaults
from ...data.declaring import declare, joined
from ...data.loading import load_calibration
from ...data.meaning import Meanings
from ...data.preprocess import Preprocess, Preprocessing
from ...data.samples import Samples
from ...data.sequences import load_sequences, with_states
from ...diagnostics import as_list
from .frontend import Frontend
from .state import State, state_of


class Inputs(NamedTuple):
    meanings: Meanings
    samples: Samples | None
    """With a state, they hold the states that occur."""
    sequences: Sequence[Samples]
    """With a state, the calibration data as it was given."""
    state: State


def inputs_of(frontend: Frontend) -> Inputs:
    options, program, state = frontend.options, frontend.program, state_of(frontend)
    example, data = program.example.tensors, options.calibration
    preprocess: Preprocessing | None = options.preprocess
    if state.positions and isinstance(preprocess, Preprocess):
        first = min(set(range(len(example))) - set(state.positions))
        preprocess = [preprocess if n == first else None for n in range(len(example))]
    if data is None:
        return Inputs(declare(preprocess, example), None, (), state)
    sequences: Sequence[Samples] = ()
    if state.positions:
        sequences = load_sequences(data, example, preprocess, state.positions, load_calibration)
        with float32_defaults():
            samples = with_states(sequences, state.positions, program.run)
    else:
        samples = load_calibration(data, example, preprocess, as_list(options.input_names or ()))
    stated = declare(preprocess, example, samples.image_inputs)
    return Inputs(joined(stated, samples.meanings), samples, sequences, state)
