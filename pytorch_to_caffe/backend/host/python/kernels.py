"""The functions that ``host.py`` calls. Those that it needs are copied into it.

Each uses nothing but NumPy. Boards have old versions of both
Python and NumPy, so there is no recent syntax here, and there are no annotations.
"""
# mypy: allow-untyped-defs
# ruff: noqa: B905, RUF005

import numpy as np


def where(condition, chosen, otherwise):
    return np.where(condition, np.float32(chosen), np.float32(otherwise))


def erf(x):
    """The error function to within 2e-7, as the tanh of a fitted odd polynomial."""
    u = np.clip(x, -6, 6).astype(np.float64) * 2**0.5
    fit = [3.61872824e-9, -2.6729381e-7, 7.94622759e-6, -1.10555892e-4, -6.59094928e-5]
    return np.float32(np.tanh(u / 2 * np.polyval([*fit, 0.0726678227, 1.59576899], u * u)))


def sigmoid(x):
    return 1.0 / (1.0 + np.exp(-x))


def sum_over(x, axis):
    return x.sum(axis, np.float64, keepdims=True).astype(np.float32)


def mean_over(x, axis):
    return x.mean(axis, np.float64, keepdims=True).astype(np.float32)


def max_over(x, axis):
    return x.max(axis, keepdims=True)


def softmax(x, axis):
    powers = np.exp(x - max_over(x, axis))
    return powers / sum_over(powers, axis)


def top_k(x, axis, count, values):
    """The largest elements, or their positions. NaN is largest; among equals the last is first."""
    order = np.flip(np.argsort(x, axis, kind="stable"), axis).take(np.arange(count), axis)
    return np.take_along_axis(x, order, axis) if values else order.astype(np.float32)


def gather(x, indices, axis):
    return x.take(indices, axis)


def lookup(table, ids):
    if not np.all((ids > -1) & (ids < len(table))):
        raise IndexError("An index lies outside a table of " + str(len(table)) + " rows.")
    return table[ids.astype(np.intp)]


def resample(x, indices, factors, axis):
    """Each output is a weighted sum of a few inputs along the axis. An index of -1 is unused."""
    x = np.moveaxis(x, axis, -1)
    result = np.zeros(x.shape[:-1] + (len(indices),), np.float32)
    for index, factor in zip(indices.T, factors.T):
        result += where(index >= 0, x.take(index, -1) * factor, 0)
    return np.moveaxis(result, -1, axis)


def windows(x, fill, size, kernel, stride, pad):
    """View a feature map as (batch, channel, row, column, window row, window column)."""
    axes = zip(x.shape[2:], size, kernel, stride, pad)
    margins = [(p, max((count - 1) * s + k - n - p, 0)) for n, count, k, s, p in axes]
    x = np.pad(x, [(0, 0), (0, 0), *margins], "constant", constant_values=fill)
    steps = x.strides[:2] + (x.strides[2] * stride[0], x.strides[3] * stride[1]) + x.strides[2:]
    return np.lib.stride_tricks.as_strided(x, x.shape[:2] + size + kernel, steps)


def sum_pool(x, *window):
    return windows(x, 0, *window).sum((4, 5), np.float64).astype(np.float32)


def max_pool(x, *window):
    return windows(x, -np.inf, *window).max((4, 5))


def max_pool_with_places(x, size, kernel, stride, pad):
    """Also give the place in its plane of each window's first maximum, or of its last NaN."""
    cells = windows(x, -np.inf, size, kernel, stride, pad).reshape(x.shape[:2] + size + (-1,))
    maxima = cells.max(-1)
    last_nan = cells.shape[-1] - 1 - cells[..., ::-1].argmax(-1)
    row, column = np.divmod(np.where(np.isnan(maxima), last_nan, cells.argmax(-1)), kernel[1])
    row += np.arange(size[0])[:, None] * stride[0] - pad[0]
    column += np.arange(size[1]) * stride[1] - pad[1]
    return maxima, (row * x.shape[3] + column).astype(np.float32)


def taps(weight, size, stride, dilation, groups):
    """For each place in a kernel: its matrices by group, and the part of a volume that it meets."""
    for place in np.ndindex(*weight.shape[2:]):
        axes = zip(place, size, stride, dilation)
        part = [slice(k * d, k * d + (n - 1) * s + 1, s) for k, n, s, d in axes]
        yield weight[(..., *place)].reshape(groups, -1, weight.shape[1]), (..., *part)


def convolve(x, weight, shape, stride, pad, dilation, groups):
    """Convolve a volume into one of this shape. A feature map is a volume of depth 1."""
    x = np.pad(x, [(0, 0), (0, 0)] + [(p, p) for p in pad], "constant")
    result = np.zeros(shape, np.float32)
    for matrices, part in taps(weight, shape[2:], stride, dilation, groups):
        columns = x[part].reshape(shape[0], groups, weight.shape[1], -1)
        result += (matrices.copy() @ columns).reshape(shape)
    return result


def deconvolve(x, weight, shape, stride, pad, dilation, groups):
    """The transpose of a convolution."""
    result = np.zeros(shape[:2] + tuple(n + 2 * p for n, p in zip(shape[2:], pad)), np.float32)
    columns = x.reshape(shape[0], groups, x.shape[1] // groups, -1)
    for matrices, part in taps(weight, x.shape[2:], stride, dilation, groups):
        result[part] += (matrices.swapaxes(1, 2).copy() @ columns).reshape(shape[:2] + x.shape[2:])
    depths, rows, columns = [slice(p, p + n) for n, p in zip(shape[2:], pad)]
    return result[..., depths, rows, columns]


def recur(cell, from_input, states, weight, bias, backward):
    """Give a recurrent layer's sequence, its last states, and its state's last share of gates."""
    states, outputs = [state[0] for state in states], []
    for step in from_input[::-1] if backward else from_input:
        from_state = states[0] @ weight if bias is None else states[0] @ weight + bias
        states = cell(step, from_state, *states)
        outputs.append(states[0])
    sequence = np.stack(outputs[::-1] if backward else outputs)
    return [sequence, *[state[None] for state in states], from_state]


def lstm(from_input, hidden, memory, weight, bias, projection, backward):
    def cell(from_input, from_state, hidden, memory):
        let_in, forget, candidate, let_out = np.split(from_input + from_state, 4, 1)
        memory = sigmoid(forget) * memory + sigmoid(let_in) * np.tanh(candidate)
        hidden = sigmoid(let_out) * np.tanh(memory)
        return [hidden if projection is None else hidden @ projection, memory]

    return recur(cell, from_input, [hidden, memory], weight, bias, backward)


def gru(from_input, hidden, *settings):
    def cell(from_input, from_state, hidden):
        new, old = np.split(from_input, 3, 1), np.split(from_state, 3, 1)
        candidate = np.tanh(new[2] + sigmoid(new[0] + old[0]) * old[2])
        return [candidate + sigmoid(new[1] + old[1]) * (hidden - candidate)]

    return recur(cell, from_input, [hidden], *settings)


def rnn(from_input, hidden, weight, bias, has_relu, backward):
    def cell(from_input, from_state, hidden):
        gates = from_input + from_state
        return [np.maximum(gates, 0) if has_relu else np.tanh(gates)]

    return recur(cell, from_input, [hidden], weight, bias, backward)


def read_constants(size):
    """Read the large constants. Their file lies beside this one, and has the same stem."""
    path = __file__.rpartition(".")[0] + ".bin"
    data = np.fromfile(path, np.uint8)
    if len(data) != size:
        raise ValueError(path + " is damaged, or is from another deployment. Copy it again.")
    return data


def take_inputs(inputs, shapes):
    arrays = [np.asarray(x, np.float32) for x in inputs]
    given = [x.shape for x in arrays]
    if given != shapes:
        raise ValueError("The inputs must have the shapes " + str(shapes) + ", not " + str(given))
    return arrays


def copied(x):
    return np.array(x, np.float32, order="C")


def run_net(forward, stem, inputs, outputs):
    """Run one net. Its blobs are copied, because a runtime may use their memory again."""
    blobs = forward(stem, {name: copied(x) for name, x in inputs.items()})
    results = []
    for name, shape in outputs:
        if name not in blobs:
            raise ValueError("forward gave no blob " + repr(name) + " for the net " + stem)
        x, sizes = copied(blobs[name]), tuple(n for n in shape if n > 1)
        if x.squeeze().shape not in (sizes, (np.prod(shape),)):
            wrong = repr(name) + " the shape " + str(x.shape)
            raise ValueError("forward gave " + wrong + ", but in " + stem + " it is " + str(shape))
        results.append(x.reshape(shape))
    return results


def to_steps(values, dtype, step, zero_point, half_up=False):
    """Round a half up or away from zero, and keep the result in range. NaN gives 0."""
    steps = np.asarray(values, np.float64) / step
    if dtype is np.float32:
        return steps.astype(dtype)
    whole = np.floor(steps + 0.5) if half_up else np.trunc(steps + np.copysign(0.5, steps))
    steps, limits = whole + zero_point, np.iinfo(dtype)
    return np.clip(np.nan_to_num(steps), limits.min, limits.max).astype(dtype)


def from_steps(numbers, step, zero_point):
    return ((np.ascontiguousarray(numbers, np.float64) - zero_point) * step).astype(np.float32)


def read_channels_last(buffer, shape, dtype):
    return read_padded_channels_last(buffer, shape, dtype, 0)


def write_channels_last(numbers):
    return write_padded_channels_last(numbers, 0)


def read_padded_channels_last(buffer, shape, dtype, stride):
    if len(shape) != 4:
        return np.ndarray(shape, dtype, buffer)
    batch, channels, height, width = shape
    numbers = np.ndarray((batch, height, stride or width, channels), dtype, buffer)
    return np.moveaxis(numbers[:, :, :width], 3, 1)


def write_padded_channels_last(numbers, stride):
    if numbers.ndim == 4:
        margins = [(0, 0), (0, 0), (0, stride and stride - numbers.shape[3]), (0, 0)]
        numbers = np.pad(np.moveaxis(numbers, 1, 3), margins, "constant")
    return np.ascontiguousarray(numbers)


def read_padded_rows(buffer, shape, dtype, width, stride):
    rows, steps = int(np.prod(shape)) // width, (stride, np.dtype(dtype).itemsize)
    return np.ndarray((rows, width), dtype, buffer, 0, steps).reshape(shape)


def write_padded_rows(numbers, width, stride):
    margin = stride // numbers.itemsize - width
    return np.pad(numbers.reshape(-1, width), [(0, 0), (0, margin)], "constant")


def one_sample(x, axis, sample):
    return x if axis is None else x.take([sample], axis)


def in_frame(found, frame_size, input_size, method, size):
    """Map boxes from the input's pixels to those of a frame that was scaled and centred in it."""
    frame, wanted = np.array(frame_size[:2]), np.array(input_size)
    if method in ("cover", "letterbox"):
        factor = (max if method == "cover" else min)(wanted / frame)
        scaled = np.maximum(np.rint(frame * factor), 1)
    elif method == "shorter_side":
        scaled = size * frame // frame.min()
    else:
        scaled = np.array(size or frame)
    corner = np.where(scaled <= wanted, (wanted - scaled) // 2, -np.rint((scaled - wanted) / 2))
    corner, frame, scaled = (np.tile(pair[::-1], 2) for pair in (corner, frame, scaled))
    for one in found:
        one["box"] = np.clip((one["box"] - corner) * frame / scaled, 0, frame).tolist()
    return found
