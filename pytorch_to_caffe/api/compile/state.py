"""Reads the option ``state``: which outputs are fed back as which inputs."""

from __future__ import annotations

import inspect
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from ...diagnostics import ExportError, Message, Setting, as_list
from .frontend import Frontend


class State(NamedTuple):
    positions: dict[int, int]
    """For each input that is fed back, the output that feeds it."""
    names: dict[int, str]
    """The user's names for them. The outputs count on after the inputs."""


def state_of(frontend: Frontend) -> State:
    state, options, example = State({}, {}), frontend.options, frontend.program.example
    if not (pairs := _pairs(options.state)):
        return state
    with frontend.converted() as converted:
        graph, keys = converted.graph, converted.trace.output_names
        converted.refuse_if_blocked()
    parameters = list(inspect.signature(frontend.program.model.forward).parameters)
    is_flat = len(parameters) >= len(graph.inputs) and not any(example.names)
    known = (
        as_list(options.input_names or ()),
        example.names,
        parameters[: len(graph.inputs) * is_flat],
    )
    for source, result in pairs:
        position = _position(source, known, len(graph.inputs))
        if position is None or position in state.positions:
            raise _unknown("input", source, known, len(graph.inputs))
        shape, named = graph.inputs[position].shape, (as_list(options.output_names or ()), keys)
        number = _position(result, named, len(graph.outputs))
        alike = [n for n, blob in enumerate(graph.outputs) if blob.shape == shape]
        if (
            number is None
            and len(alike) == 1
            and not any([*named[0], *keys])
            and not result.isdecimal()
        ):
            number = alike[0]  # a tuple's parts have no names, so this one gets it
        if number is None:
            raise _unknown("output", result, named, len(graph.outputs))
        if number not in alike:
            shapes = f"{shape}, and {result} the shape {graph.outputs[number].shape}"
            raise _bad(f"feeds {result} back as {source}, but {source} has the shape {shapes}.")
        state.positions[position] = number
        names = {position: source, len(graph.inputs) + number: result}
        state.names.update((n, name) for n, name in names.items() if not name.isdecimal())
    if len(state.positions) == len(graph.inputs):
        raise _bad("feeds every input back. At least one must take the frames.")
    return state


def _pairs(given: object) -> list[tuple[str, str]]:
    """Read a dict, or texts such as ``h=h_next``."""
    if isinstance(given, Mapping):
        return [(str(source), str(result)) for source, result in given.items()]
    texts = [given] if isinstance(given, str) else given or ()
    if not isinstance(texts, list | tuple) or not all(str(text).count("=") == 1 for text in texts):
        raise _bad(f"is {given!r}. Give an input and the output that feeds it, as in h=h_next.")
    return [(text.partition("=")[0].strip(), text.partition("=")[2].strip()) for text in texts]


def _position(name: str, namings: Sequence[Sequence[str | None]], count: int) -> int | None:
    found = next((list(names).index(name) for names in namings if name in names), None)
    return int(name) if found is None and name.isdecimal() and int(name) < count else found


def _unknown(
    side: str, name: str, namings: Sequence[Sequence[str | None]], count: int
) -> ExportError:
    names = ", ".join(dict.fromkeys(each for of_one in namings for each in of_one if each))
    choices = f"one of {names}, or " if names else ""
    way_out = f"Give {choices}its number, from 0 to {count - 1}."
    return _bad(f"names {name!r}, which is no {side} of its own. {way_out}")


def _bad(fault: str) -> ExportError:
    return ExportError(Message(Setting("state"), " ", fault))
