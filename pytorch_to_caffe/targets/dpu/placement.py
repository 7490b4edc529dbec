"""What the DPUCZDX8G runs under Vitis AI 2.0. The rest falls to the CPU."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

from ...ir import Blob, Graph, Node, Op, Shape, ops
from .architecture import (
    BANK_DEPTH,
    LEAKY_SLOPE,
    MAX_KERNEL,
    MAX_POOL_KERNEL,
    MAX_STRIDE,
    Architecture,
)
from .layers import DeephiResize

_CPU_ONLY = (ops.Softmax, ops.Transpose, ops.Reshape, ops.Flatten, ops.Slice)
_NORMS = (ops.BatchNorm, ops.Scale)


def cpu_nodes(graph: Graph, architecture: Architecture) -> dict[Node, str]:
    """Find the nodes that fall to the CPU, each with the limits that it breaks."""
    writers, readers = graph.writers(), graph.readers()
    found: dict[Node, str] = {}
    for node in graph.nodes:
        writer = writers.get(node.inputs[0]) if node.inputs else None
        match node.op:
            case ops.Custom():
                broken = ["it is a custom layer"]
            case ops.Dropout():  # the tools remove it
                broken = [f"it follows {writer.name}"] if writer and writer in found else []
            case ops.Flatten() if {type(r.op) for r in readers[node.output]} == {ops.InnerProduct}:
                broken = []
            case ops.ReLU() | ops.LeakyReLU() | ops.ReLU6():
                fused = _fused_into(node, writers, readers)
                broken = list(_activation(node.op, None if fused in found else fused))
            case _:
                reader = writer if writer and isinstance(writer.op, ops.Flatten) else node
                broken = list(_limits(node.op, reader.inputs[0].shape, architecture))
        if broken:
            found[node] = "; ".join(broken)
    return found


def _limits(op: Op, x: Shape, architecture: Architecture) -> Iterator[str]:
    match op:
        case _ if isinstance(op, _CPU_ONLY):
            yield f"the DPU has no {op.type}"
        case ops.Convolution(window=window):
            dilation = max(window.dilation)
            yield from _convolution(op.kernel, x[1] // window.groups, op.num_output, architecture)
            yield from _at_most("stride", window.stride, MAX_STRIDE)
            if any(pad > (k - 1) * dilation for pad, k in zip(window.pad, op.kernel, strict=True)):
                yield f"padding {window.pad} is over (kernel - 1) * dilation"
            limit = architecture.max_channels
            yield from _at_most("dilation * input channels", [dilation * x[1]], limit)
        case ops.InnerProduct():
            yield from _convolution(x[2:] or (1, 1), x[1], op.num_output, architecture)
        case ops.Deconvolution():
            ratios = [k / s for k, s in zip(op.kernel, op.window.stride, strict=True)]
            if not all(1 <= ratio <= MAX_KERNEL for ratio in ratios):
                yield f"kernel / stride is outside 1 to {MAX_KERNEL}"
        case ops.Pooling(kernel=kernel):
            yield from _at_most("kernel", kernel, MAX_POOL_KERNEL)
            yield from _at_most("stride", op.stride, MAX_STRIDE)
            if op.method == "AVE" and (kernel[0] != kernel[1] or kernel[0] < 2):
                yield f"an average pool's kernel is square and at least 2, not {kernel}"
        case ops.Concat() if op.axis != 1:
            yield "it joins along another axis than the channels"
        case DeephiResize(mode="linear") if set(op.factors(x)) - {2, 4}:
            yield "bilinear resizing becomes a deconvolution only for factors 2 and 4"


def _convolution(
    kernel: Sequence[int], inputs: int, outputs: int, architecture: Architecture
) -> Iterator[str]:
    yield from _at_most("kernel", kernel, MAX_KERNEL)
    yield from _at_most("output channels", [outputs], architecture.max_channels)
    if not architecture.fits_weight_bank(kernel, inputs):
        parallel = architecture.channel_parallel
        yield f"kernel area * ceil({inputs} channels / {parallel}) is over {BANK_DEPTH}"


def _at_most(what: str, values: Sequence[int], limit: int) -> Iterator[str]:
    if max(values) > limit:
        yield f"{what} {max(values)} is over {limit}"


def _fused_into(
    node: Node, writers: Mapping[Blob, Node], readers: Mapping[Blob, list[Node]]
) -> Node | None:
    """Find the node that this one would be fused into, once the quantizer has folded the norms."""
    writer = writers.get(node.inputs[0])
    if writer is None or len(readers[node.inputs[0]]) > 1:
        return None
    if isinstance(writer.op, (*_NORMS, ops.Dropout)):
        earlier = _fused_into(writer, writers, readers)
        if earlier and isinstance(earlier.op, ops.Weighted):
            return earlier
    return writer


def _activation(op: Op, fused: Node | None) -> Iterator[str]:
    kind = "leaky ReLU" if isinstance(op, ops.LeakyReLU) else op.type
    if isinstance(op, ops.LeakyReLU) and op.slope != LEAKY_SLOPE:
        yield f"its slope {op.slope:g} is not 26/256 (the substitution dpu_leaky_slope makes it so)"
    elif fused is None:
        yield f"a {kind} runs only fused into the DPU layer before it"
    elif isinstance(fused.op, _NORMS) or (
        isinstance(fused.op, ops.Sliding) and fused.op.window.groups > 1
    ):
        if isinstance(op, ops.LeakyReLU):
            yield f"a {kind} cannot be fused into a depthwise layer"
    elif not isinstance(fused.op, ops.Weighted) and not (
        isinstance(fused.op, ops.Eltwise) and isinstance(op, ops.ReLU)
    ):
        yield f"a {kind} cannot be fused into a {fused.op.type} layer"
