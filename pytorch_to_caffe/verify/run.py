"""Runs the model and the net side by side."""

from __future__ import annotations

import logging
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from caffe_proto import Array, Net

from ..capture import Program, Symbol
from ..data.preprocess import Preprocess
from ..diagnostics import VerificationError
from ..emit import Emitted, Layer
from ..ir import Blob, Graph
from ..runtimes import Blobs, Dumps, Runtime
from .comparison import Comparison, compare, relative_error
from .outcome import Verification
from .samples import input_samples

logger = logging.getLogger(__name__)

_INNER_SLACK = 10  # rounding builds up inside a deep net, and its last averages take it out again


@dataclass(frozen=True)
class Subject:
    """An export, as far as verification needs it."""

    program: Program
    emitted: Emitted
    preprocess: Preprocess | None
    warnings: list[str]

    @property
    def graph(self) -> Graph:
        return self.emitted.graph


def verify(
    subject: Subject, runtime: Runtime, samples: int | Sequence[Any], tolerance: float, layers: bool
) -> Verification:
    if not 0 <= tolerance < math.inf:
        raise VerificationError(f"The tolerance must be a number from 0 up, not {tolerance}.")
    graph, net = subject.graph, runtime.files.structure
    if isinstance(runtime, Dumps) and (isinstance(samples, int) or len(samples) != 1):
        raise VerificationError("Dumps need the one input that the device ran on: samples=[x].")
    drawn = input_samples(samples, subject.program.example.tensors)
    outputs = _outputs_in(net, graph)
    inner = _inner_blobs(net, subject.emitted) if layers else {}
    writers = graph.writers()
    found: dict[Blob, Comparison] = {}
    responses = []
    for sample in drawn:
        got = runtime.run(_feed(subject, net, sample), [*inner.values(), *outputs.values()])
        responses.append(list(map(_array, subject.program.run(sample))))
        expected = _traced(subject.program, sample, inner) | dict(
            zip(outputs, responses[-1], strict=False)
        )
        for blob, name in (inner | outputs).items():
            if name in got and blob in expected:
                wanted, layer = expected.pop(blob), writers[blob]
                values = _arranged(got.pop(name), wanted.shape, runtime)
                new = compare(name, layer.name, layer.origin.module, values, wanted)
                found[blob] = found.get(blob, new).worst(new)
    if not found:
        raise VerificationError("None of the blobs at hand stands for a tensor of the model.")
    divergence = _first_divergence(subject.emitted, found, runtime, tolerance)
    warnings = list(_doubts(subject, runtime, responses, tolerance))
    if divergence and (change := _response_to_rounding(subject.program, drawn[0])) > tolerance:
        warnings.append(
            f"The model's own output moves by {change:.1g} when its input moves by 1e-6, so "
            "rounding alone may explain this. Untrained weights often do that."
        )
    if (
        layers
        and not inner.keys()
        and len(graph.nodes) > len(outputs)
        and not _same_layers(net, subject.emitted)
    ):
        warnings.append(
            "The files hold other layers than this export, so only outputs were compared."
        )
    for warning in warnings:
        logger.warning(warning)
    return Verification(
        runtime=runtime.name,
        samples=len(drawn),
        tolerance=tolerance,
        outputs=[found[blob] for blob in outputs if blob in found],
        layers=[found[blob] for blob in graph.blobs() if blob in found],
        first_divergence=divergence,
        warnings=[*subject.warnings, *warnings],
    )


def _outputs_in(net: Net, graph: Graph) -> dict[Blob, str]:
    """By name, or in order if the files name them differently."""
    names = [blob.name for blob in graph.outputs]
    if not set(names) <= {top for layer in net.message.layer for top in layer.top}:
        names = net.outputs
    if len(names) != len(graph.outputs) or len(net.inputs) != len(graph.inputs):
        raise VerificationError(
            f"The net has the inputs {list(net.inputs)} and the outputs {net.outputs}, where the "
            f"model has {len(graph.inputs)} and {len(graph.outputs)}. It is another model's."
        )
    return dict(zip(graph.outputs, names, strict=True))


def _same_layers(net: Net, emitted: Emitted) -> bool:
    saved = {(layer.name, *layer.top) for layer in net.message.layer}
    return all(
        (layer.name, *(blob.name for blob in layer.tops)) in saved for layer in emitted.layers
    )


def _inner_blobs(net: Net, emitted: Emitted) -> dict[Blob, str]:
    graph = emitted.graph
    if not _same_layers(net, emitted):
        return {}
    # Of blobs that in-place layers give one name, only the last can be read.
    final = {blob.name: blob for layer in emitted.layers for blob in layer.tops}
    return {b: name for name, b in final.items() if b.symbol is not None and b not in graph.outputs}


def _feed(subject: Subject, net: Net, sample: Sequence[Tensor]) -> Blobs:
    first = subject.preprocess.pixels_for(sample[0]) if subject.preprocess else sample[0]
    return dict(zip(net.inputs, map(_array, [first, *sample[1:]]), strict=True))


def _traced(
    program: Program, sample: Sequence[Tensor], blobs: dict[Blob, str]
) -> dict[Blob, Array]:
    wanted, seen = {blob.symbol for blob in blobs}, {}

    def observe(symbol: Symbol, tensor: Tensor) -> None:
        if symbol.index in wanted:
            seen[symbol.index] = tensor.clone()

    if blobs:
        with program.captured(sample, observe):
            pass
    return {blob: _array(seen[blob.symbol]) for blob in blobs if blob.symbol in seen}


def _array(tensor: Tensor) -> Array:
    tensor = tensor.dequantize() if tensor.is_quantized else tensor
    return tensor.detach().to("cpu", torch.float32).numpy()


def _arranged(got: Array, shape: tuple[int, ...], runtime: Runtime) -> Array:
    """OpenCV has no rank below 2, and devices dump flat or channels-last arrays."""
    dumped = isinstance(runtime, Dumps)
    if dumped and len(shape) == 4 and got.shape[-3:] == (*shape[2:], shape[1]) != shape[1:]:
        got = np.moveaxis(got, -1, -3)
    same_order = np.squeeze(got).shape == tuple(size for size in shape if size > 1)
    if dumped or len(shape) < got.ndim == 2:
        return got.reshape(shape) if same_order or got.shape == (np.prod(shape),) else got
    return got


def _doubts(
    subject: Subject, runtime: Runtime, responses: list[list[Array]], tolerance: float
) -> Iterator[str]:
    if isinstance(runtime, Dumps) and runtime.unmatched:
        yield f"These dumps match no blob or layer: {', '.join(runtime.unmatched)}."
    if len(responses) == 1:
        (other,) = input_samples(1, subject.program.example.tensors)
        responses = [*responses, list(map(_array, subject.program.run(other)))]
    for blob, (first, *others) in zip(
        subject.graph.outputs, zip(*responses, strict=False), strict=False
    ):
        if (change := max(relative_error(other, first) for other in others)) < tolerance:
            yield (
                f"The output {blob.name!r} barely responds to the input (by {change:.1g}), so a "
                "match proves little. Verify with trained weights and real samples."
            )


def _response_to_rounding(program: Program, sample: Sequence[Tensor]) -> float:
    nudged = [x * (1 + 1e-6 * (1e4 * x).sin()) if x.is_floating_point() else x for x in sample]
    pairs = zip(program.run(nudged), program.run(sample), strict=False)
    return max(relative_error(_array(a), _array(b)) for a, b in pairs)


def _first_divergence(
    emitted: Emitted, found: dict[Blob, Comparison], runtime: Runtime, tolerance: float
) -> Comparison | None:
    graph, own = emitted.graph, emitted.net.weights
    outputs = [found[blob].error for blob in graph.outputs if blob in found]
    if outputs and max(outputs) <= tolerance:
        tolerance *= _INNER_SLACK
    blob = next((b for b in graph.blobs() if b in found and found[b].error > tolerance), None)
    if blob is None:
        return None
    # Any layer since the last blobs that agreed may be the cause. Other weights settle it.
    suspects: list[Layer] = []
    unexplained = {blob}
    for layer in reversed(emitted.layers):
        if not unexplained.isdisjoint(layer.tops):
            suspects.append(layer)
            unexplained.update(bottom for bottom in layer.bottoms if bottom not in found)
    saved = {} if isinstance(runtime, Dumps) else runtime.files.read().weights
    changed = [
        s for s in suspects if s.name in saved and not _equal(saved[s.name], own.get(s.name, []))
    ]
    culprit = changed[-1] if changed else next(s for s in suspects if not s.in_place)
    return replace(found[blob], layer=culprit.name, module=culprit.origin.module)


def _equal(first: Sequence[Array], second: Sequence[Array]) -> bool:
    pairs = zip(first, second, strict=False)
    return len(first) == len(second) and all(
        np.array_equal(*pair, equal_nan=True) for pair in pairs
    )
