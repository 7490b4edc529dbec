"""What the DPUCZDX8G runs. The rest falls to the CPU."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

from ...ir import Blob, Graph, Node, Op, Shape, ops
from ..chips.filters import MAX_KERNEL, MAX_STRIDE
from .architecture import BANK_DEPTH, ISA0, LEAKY_SLOPE, Architecture
from .layers import DeephiResize

ACTIVATIONS = (ops.ReLU, ops.LeakyReLU, ops.ReLU6)
_FOLLOW_THEIR_INPUTS = (ops.Reshape, ops.Flatten, ops.Concat)


def cpu_nodes(graph: Graph, architecture: Architecture) -> dict[Node, str]:
    """Find the nodes that fall to the CPU, each with the limits that it breaks."""
    writers, readers = graph.writers(), graph.readers()
    found: dict[Node, str] = {}
    for node in graph.nodes:
        follows_cpu = any(writers.get(blob) in found for blob in node.inputs)
        if isinstance(node.op, _FOLLOW_THEIR_INPUTS):
            broken = ["its input is on the CPU"] * follows_cpu
        elif isinstance(node.op, ACTIVATIONS):
            carrier = carrier_of(node, writers, readers)
            fused = carrier and not follows_cpu and fuses(node.op, carrier.op, architecture)
            broken = [] if fused else ["an activation runs only inside the DPU layer before it"]
        elif isinstance(node.op, ops.BatchNorm) or _is_folded_scale(node, writers):
            broken = ["it is folded into a layer on the CPU"] * follows_cpu
        else:
            broken = list(limits(node.op, node.input_shapes, architecture))
        if broken:
            found[node] = "; ".join(broken)
    return found


def limits(op: Op, shapes: Sequence[Shape], architecture: Architecture) -> Iterator[str]:
    """Say why the DPU cannot run an op, whatever its neighbours are."""
    if is_depthwise(op) and not architecture.depthwise:
        yield "this build has no depthwise engine"
    match op:
        case ops.Custom():
            yield "it is a custom layer"
        case ops.Softmax() | ops.Transpose():
            yield f"the DPU has no {op.type}"
        case ops.Convolution(window=window):
            channels, dilation = shapes[0][1], max(window.dilation)
            yield from _convolution(op.kernel, channels // window.groups, op, architecture)
            if is_depthwise(op):
                yield from _depthwise_window(window.stride, window.pad, architecture)
            else:
                yield from _at_most("stride", window.stride, MAX_STRIDE)
            if any(pad > (k - 1) * dilation for pad, k in zip(window.pad, op.kernel, strict=True)):
                yield f"padding {window.pad} is over (kernel - 1) * dilation"
            limit = architecture.max_channels
            yield from _at_most("dilation * input channels", [dilation * channels], limit)
        case ops.InnerProduct():
            yield from _convolution(shapes[0][2:] or (1, 1), shapes[0][1], op, architecture)
        case ops.Deconvolution():
            yield from _deconvolution(op, shapes[0][1], architecture)
        case ops.Pooling():
            yield from pool_limits(op.method, op.kernel, architecture)
            yield from _depthwise_window(op.stride, op.pad, architecture)
            if op.method == "AVE" and not architecture.average_pool:
                yield "this build has no average pool"
        case DeephiResize(mode="linear") if op.factors(shapes[0]) not in [(2, 2), (4, 4)]:
            yield "bilinear resizing needs the same factor on both axes, 2 or 4"


def pool_limits(method: str, kernel: Shape, architecture: Architecture) -> Iterator[str]:
    yield from _at_most("kernel", kernel, architecture.isa.max_pool_kernel)
    if method != "AVE":
        return
    if architecture.isa is ISA0 and (kernel[0] != kernel[1] or kernel[0] < 2):
        yield f"an average pool's kernel is square and at least 2, not {kernel}"
    elif sorted(kernel) == [3, 6]:
        yield "the vendor's tools disagree on the factor of a 3x6 average"


def is_product(node: Node) -> bool:
    """Tell whether a node multiplies a feature map by another, or by a factor for each channel."""
    shapes = node.input_shapes
    if isinstance(node.op, ops.ScaleBy):
        return node.op.axis == 0 and len(shapes[0]) == 4 and shapes[1] == shapes[0][:2]
    return isinstance(node.op, ops.EltwiseProduct) and len(shapes) == 2


def _depthwise_window(stride: Shape, pad: Shape, architecture: Architecture) -> Iterator[str]:
    yield from _at_most("stride", stride, architecture.isa.max_depthwise_stride)
    yield from _at_most("padding", pad, architecture.isa.max_depthwise_pad or max(pad))


def _convolution(
    kernel: Sequence[int], inputs: int, op: ops.Weighted, architecture: Architecture
) -> Iterator[str]:
    largest = architecture.isa.max_depthwise_kernel if is_depthwise(op) else MAX_KERNEL
    yield from _at_most("kernel", kernel, largest)
    yield from _at_most("output channels", [op.num_output], architecture.max_channels)
    yield from _weight_bank(kernel, inputs, architecture)


def _deconvolution(op: ops.Deconvolution, inputs: int, architecture: Architecture) -> Iterator[str]:
    ratios = [k / s for k, s in zip(op.kernel, op.window.stride, strict=True)]
    if not all(1 <= ratio <= MAX_KERNEL for ratio in ratios):
        yield f"kernel / stride is outside 1 to {MAX_KERNEL}"
    if any(pad > k for pad, k in zip(op.window.pad, op.kernel, strict=True)):
        yield f"padding {op.window.pad} is over the kernel"
    yield from _at_most("input channels", [inputs], architecture.max_channels)
    yield from _at_most("output channels", [op.num_output], architecture.max_channels)
    if not is_depthwise(op):
        yield from _weight_bank(op.kernel, inputs, architecture)


def _weight_bank(kernel: Sequence[int], inputs: int, architecture: Architecture) -> Iterator[str]:
    if not architecture.fits_weight_bank(kernel, inputs):
        parallel = architecture.channel_parallel
        yield f"kernel area * ceil({inputs} channels / {parallel}) is over {BANK_DEPTH}"


def _at_most(what: str, values: Sequence[int], limit: int) -> Iterator[str]:
    if max(values) > limit:
        yield f"{what} {max(values)} is over {limit}"


def is_depthwise(op: Op) -> bool:
    """Tell whether an op runs in the depthwise engine."""
    bilinear = isinstance(op, DeephiResize) and op.mode == "linear"
    grouped = isinstance(op, ops.Sliding) and op.window.groups > 1
    return bilinear or grouped or isinstance(op, ops.Scale)


def _is_folded_scale(node: Node, writers: Mapping[Blob, Node]) -> bool:
    writer = writers.get(node.inputs[0]) if isinstance(node.op, ops.Scale) else None
    return writer is not None and isinstance(writer.op, ops.BatchNorm)


def carrier_of(
    node: Node, writers: Mapping[Blob, Node], readers: Mapping[Blob, list[Node]]
) -> Node | None:
    """Find the node that an activation would run inside, once the norms are folded."""
    writer = writers.get(node.inputs[0])
    if writer is None or len(readers[node.inputs[0]]) > 1:
        return None
    folded = isinstance(writer.op, ops.BatchNorm) or _is_folded_scale(writer, writers)
    return carrier_of(writer, writers, readers) if folded else writer


def fuses(activation: Op, carrier: Op, architecture: Architecture) -> bool:
    """Tell whether the engine that runs ``carrier`` can apply an activation."""
    if isinstance(carrier, ops.Deconvolution) and is_depthwise(carrier):
        return False
    weighted = isinstance(carrier, (ops.Weighted, ops.Scale))
    if isinstance(activation, ops.LeakyReLU):
        exact = activation.slope == LEAKY_SLOPE and architecture.leaky_relu
        return exact and weighted and not is_depthwise(carrier)
    if isinstance(activation, ops.ReLU6):
        has_it = architecture.depthwise_relu6 if is_depthwise(carrier) else architecture.relu6
        return weighted and has_it
    return weighted or isinstance(carrier, (ops.Eltwise, ops.ScaleBy, ops.Pooling))
