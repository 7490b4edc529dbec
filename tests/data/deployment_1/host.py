"""The host's share of a deployment, written by pytorch_to_caffe. It needs only NumPy."""

import numpy as np


def run(forward, *inputs, chip_normalizes=False):
    """Compute the model's outputs, as a list of float32 arrays in the model's order.

    forward(stem, {blob: array}) runs one net by any means, and gives {blob: array}.
    With chip_normalizes, a step that the chip does itself is left out, so a net is fed pixels.
    """
    [data_1] = take_inputs(inputs, [(1, 3, 6, 6)])
    [normalized_2] = step_normalize(data_1)
    [before_3] = run_net(
        forward, 'Gated_1', {'data': normalized_2},
        [('before', (1, 4, 4, 4))],
    )
    [mul_4] = step_host(before_3)
    [maps_5] = run_net(
        forward, 'Gated_2', {'data': mul_4},
        [('maps', (1, 4, 2, 2))],
    )
    return [copied(maps_5)]


# On the host because it normalises the picture as the vendor's files state
def step_normalize(data_1):
    with np.errstate(all="ignore"):
        # the input
        reversed_6 = gather(data_1, reversed_6_indices, 1)
        normalized_7 = reversed_6 * normalized_7_scale + normalized_7_shift
        return [normalized_7]


# On the host because torch.sigmoid in the model itself: dpu cannot take it: it has no Sigmoid layer
# On the host because Tensor.__mul__ in the model itself: dpu cannot take it: its Eltwise only adds, and this is PROD
def step_host(before_3):
    with np.errstate(all="ignore"):
        # torch.sigmoid, at model.py:9
        sigmoid_8 = sigmoid(before_3)

        # Tensor.__mul__, at model.py:9
        mul_9 = before_3 * sigmoid_8
        return [mul_9]


def sigmoid(x):
    return 1.0 / (1.0 + np.exp(-x))


def gather(x, indices, axis):
    return x.take(indices, axis)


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


reversed_6_indices = np.array([2, 1, 0], np.int32)
normalized_7_scale = np.array([0.0222339, 0.0222339, 0.0222339], np.float32).reshape((3, 1, 1))
normalized_7_shift = np.array([-1.7008934, -2.2678578, -2.8348222], np.float32).reshape((3, 1, 1))
