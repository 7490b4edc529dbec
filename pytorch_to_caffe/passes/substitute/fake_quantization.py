"""Takes a fake-quantised model back to its float net, for a chip that rounds in its own way.

The rounding goes. The clipping stays wherever it can matter, since the model was trained with it.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence

import torch
from torch import Tensor

from ...ir import Bounds, Editor, Graph, Node, Substitution, drop_dead_nodes, ops
from ...ir import primitives as p
from ...ir.builder import Builder
from ...ir.primitives.arithmetic import affine
from ...ir.value import Value
from .quantizers import Quantizer

DROP_FAKE_QUANTIZATION = "drop_fake_quantization"
_FEWEST_STEPS_OF_A_CHIP = 127
_ROUNDING_NOISE = 1 / 12  # the mean square of a rounding error, in steps


def drop_fake_quantization(
    graph: Graph, quantizers: Sequence[Quantizer], batches: Iterable[Sequence[Tensor]] = ()
) -> list[Substitution]:
    """Replace each quantiser of activations with its clipping, and note its learnt range.

    Weights were rounded and clipped already, when they were computed as constants. ``batches``
    are the calibration data.
    """
    idle = _idle_on(graph, quantizers, batches)
    by_last_node = {quantizer.nodes[-1]: quantizer for quantizer in quantizers}
    editor, builder = Editor(graph), Builder(graph)
    bounds = dict.fromkeys(graph.inputs, Bounds())
    nodes, graph.nodes, copies = graph.nodes, [], set[Node]()
    for node in nodes:
        start = len(graph.nodes)
        if quantizer := by_last_node.get(node):
            _note_range(graph, quantizer)
            source = quantizer.source
            with builder.active():
                builder.start(node.origin)
                _clip(quantizer, bounds[source], editor.private_writer_of(source), node in idle)
            last = graph.nodes[-1]
            last.outputs = node.outputs
            last.absorbed += [origin for old in quantizer.nodes for origin in old.origins]
            if isinstance(last.op, ops.Affine) and (last.op.scale, last.op.shift) == (1, 0):
                copies.add(last)
        else:
            graph.nodes.append(node)
        for new in graph.nodes[start:]:
            bounds |= new.bounds(bounds)
    drop_dead_nodes(graph)
    editor = Editor(graph)
    for node in editor:
        if node in copies:
            editor.bypass(node)
    return [Substitution(DROP_FAKE_QUANTIZATION, node.origin) for node in by_last_node]


def _note_range(graph: Graph, quantizer: Quantizer) -> None:
    learnt = float(quantizer.low.min()), float(quantizer.high.max())
    for blob in (quantizer.source, quantizer.result):
        if blob.symbol is not None:
            graph.learnt_ranges[blob.symbol] = learnt


def _clip(quantizer: Quantizer, bounds: Bounds, writer: Node | None, is_idle: bool) -> Value:
    """Add the fewest nodes that clip as a quantiser does, for an input within ``bounds``."""
    source, _, low, high, _ = quantizer
    x, slack = Value(source.shape, blob=source), quantizer.step / 2
    cuts_low = bool((low - slack > bounds.low).any())
    cuts_high = bool((high + slack < bounds.high).any()) and not is_idle
    if not cuts_high and cuts_low and not low.any():
        return p.relu(x)  # it costs a chip nothing, so it stays even if it is idle
    if not cuts_high and (is_idle or not cuts_low):
        return affine(x, 1.0, 0.0)
    if writer and isinstance(writer.op, (ops.ReLU, ops.Clamp)):  # one clip does the work of both
        inner = [torch.as_tensor(end).clamp(low, high) for end in writer.op.bounds(Bounds())]
        if (inner[0] < inner[1]).all():
            x, (low, high) = Value(source.shape, blob=writer.inputs[0]), inner
    # Each chip has its own best form of a hard sigmoid, and the scales fold into the neighbours.
    span = high - low
    return p.scale_shift(p.hardsigmoid(p.scale_shift(x, 6 / span, -3 - 6 * low / span)), span, low)


def _idle_on(
    graph: Graph, quantizers: Sequence[Quantizer], batches: Iterable[Sequence[Tensor]]
) -> set[Node]:
    """Find the quantisers of 7 bits or more that clip less than they round, in every sample.

    A chip that is calibrated on those batches saturates there by itself. Each is given by its last
    node, and without batches there is none.
    """
    wide = [q for q in quantizers if q.steps >= _FEWEST_STEPS_OF_A_CHIP]
    starting: defaultdict[Node, list[Quantizer]] = defaultdict(list)
    for quantizer in wide:
        starting[quantizer.nodes[0]].append(quantizer)
    is_idle: dict[Node, bool] = {}

    def watch(node: Node, inputs: list[Tensor]) -> list[Tensor]:
        for q in starting[node]:
            x = inputs[node.inputs.index(q.source)]
            x = x if q.low.any() else x.relu()  # that ReLU stays in any case
            excess = torch.atleast_2d((x - x.clamp(q.low, q.high)) / q.step).flatten(1)
            is_small = bool(excess.square().mean(1).max() < _ROUNDING_NOISE)
            is_idle[q.nodes[-1]] = is_idle.get(q.nodes[-1], True) and is_small
        return node.op.outputs(*inputs)

    for batch in batches if wide else ():
        graph.run(*batch, hook=watch)
    return {node for node in is_idle if is_idle[node]}
