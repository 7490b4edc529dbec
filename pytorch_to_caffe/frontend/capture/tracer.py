"""Calls the model: under the recorder, or as its user does."""

from __future__ import annotations

from collections.abc import Callable, Collection, Hashable, Sequence
from contextlib import nullcontext
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from ...diagnostics import THE_MODEL, ExportError
from ...torch_private import plain_tensors, whole_operators
from . import refusals
from .answers import compiler_off
from .example import Example
from .interception import intercepting
from .nesting import named_leaves
from .recorder import Recorder
from .stops import Stops
from .trace import Trace


class Pass(NamedTuple):
    trace: Trace
    outputs: list[Tensor]
    """Copies of the values that the model gave."""


class Forward:
    """The model as a function from the example's tensors to its outputs, or to the stops'."""

    def __init__(self, model: nn.Module, example: Example, stops: Stops, device: torch.device):
        self.model, self.example, self.stops = model, example, stops
        self._device = device

    def copies(self, inputs: Sequence[Tensor]) -> list[Tensor]:
        """Copy inputs to the model's device. The model may change them as it likes."""
        return [t.to(self._device if t.is_cpu else t.device, copy=True) for t in inputs]

    def call(
        self, arguments: tuple[Any, Any], position: Callable[[], tuple[str, list[int]]]
    ) -> tuple[list[tuple[str | None, Any]], list[int]]:
        """Return the named leaves of the result, and the ``position`` of the last stop."""
        with self.stops.watching(position) as calls:
            returned = self.model(*arguments[0], **arguments[1])
        if not self.stops:
            return named_leaves(returned), []
        selected = self.stops.select(calls)
        last = max(call.findings for call in selected)
        return [result for call in selected for result in call.results], last

    def run(self, inputs: Sequence[Tensor]) -> list[Tensor]:
        """Run with nothing patched. Only a stop makes compiled parts run eagerly, to be seen."""
        with compiler_off() if self.stops else nullcontext():
            leaves, _ = self.call(self.example.nest(self.copies(inputs)), lambda: ("", []))
        return _values([leaf for _, leaf in leaves if isinstance(leaf, Tensor)])


class Tracer:
    """Traces passes one after another, and remembers the activations that earlier ones left."""

    def __init__(self, forward: Forward, recorder: Recorder, rules: Collection[Hashable]) -> None:
        self.forward, self.recorder = forward, recorder
        self._functions = list(filter(_is_function, rules))

    def record(self, inputs: Sequence[Tensor], wrap_functions: bool = True) -> Pass:
        """Trace one pass. Without ``wrap_functions``, functions without converters stay as is."""
        recorder, copies = self.recorder, self.forward.copies(inputs)
        trace = recorder.start(copies)
        findings: list[list[Any]] = [trace.blockers, trace.kept_branches]
        findings += trace.along_batch, trace.batch_branches
        arguments = self.forward.example.nest(copies)
        try:
            with (
                intercepting(recorder, self._functions, wrap_functions),
                torch.jit.optimized_execution(False),  # type: ignore[attr-defined, unused-ignore]
                whole_operators(),
                recorder.active(),
            ):
                leaves, at_last_stop = self.forward.call(
                    arguments, lambda: (recorder.scope.path, list(map(len, findings)))
                )
        except NotImplementedError as error:  # how older PyTorch meets control flow in a mode
            if trace.blockers:
                raise ExportError.listing(trace.blockers) from error
            raise
        for found, count in zip(findings, at_last_stop, strict=False):
            del found[count:]  # what came later cannot have steered the exported part
        outputs = [leaf for _, leaf in leaves if isinstance(leaf, Tensor)]
        with plain_tensors():
            recorder.notice_outside_work(outputs)
            trace.outputs = recorder.read(outputs)
        trace.input_names = list(self.forward.example.names)
        trace.output_names = [name for name, leaf in leaves if isinstance(leaf, Tensor)]
        trace.warnings += [
            f"The model also returns a {type(leaf).__name__}, which is no tensor and is left out."
            for _, leaf in leaves
            if leaf is not None and not isinstance(leaf, Tensor)
        ]
        if not outputs:
            trace.blockers.append(refusals.NO_OUTPUT.at(THE_MODEL))
        return Pass(trace, _values(outputs))


def _values(tensors: list[Tensor]) -> list[Tensor]:
    with plain_tensors():
        return [tensor.detach().to("cpu", copy=True) for tensor in tensors]


def _is_function(key: Hashable) -> bool:
    return callable(key) and not (isinstance(key, type) and issubclass(key, nn.Module))
