"""The parts of ``host.py`` around ``run``: the task's results, and a stream with its state."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from ....ir import Plan
from ....ir.outputs import sample_axes
from ....tasks import Detect, last_step_of

_RESULTS = '''\
def results(outputs, frame_size=None, sample=0):
    """Turn what run gives into the results of one sample of the batch.

    With the frame's height and width, boxes are in that frame's own pixels.
    """
    found = {call}
    return {result}'''

_STREAM = '''\
class Stream:
    """Runs one frame after another, and feeds the state back. It takes the other inputs only."""

    def __init__(self, forward, chip_normalizes=False):
        self.forward, self.chip_normalizes = forward, chip_normalizes
        self.reset()

    def reset(self):
        self.state = [np.zeros(shape, np.float32) for shape in {shapes}]

    def run(self, *inputs):
        inputs = list(inputs)
        for position, x in zip({inputs}, self.state):
            inputs.insert(position, x)
        outputs = run(self.forward, *inputs, chip_normalizes=self.chip_normalizes)
        self.state = [outputs[position].copy() for position in {outputs}]
        return outputs'''


def endings(plan: Plan) -> Iterator[str]:
    if step := last_step_of(plan.task):
        axes = sample_axes(plan.joined())
        arguments = [f"one_sample(outputs[{n}], {axes[n]}, sample)" for n in step.outputs]
        arguments += [f"{name}={np.asarray(x).tolist()!a}" for name, x in step.settings.items()]
        lines = "".join(f"        {argument},\n" for argument in arguments)
        result, image = "found", next((x for x in plan.preprocess.values() if x.is_image), None)
        if isinstance(plan.task, Detect) and image:
            result = (
                f"in_frame(found, frame_size, {image.size}, *{image.fit}) if frame_size else found"
            )
        yield _RESULTS.format(call=f"{step.kernel.__name__}(\n{lines}    )", result=result)
    if plan.state:
        inputs, outputs = map(list, zip(*sorted(plan.state.items()), strict=True))
        shapes = [plan.shapes[plan.inputs[position]] for position in inputs]
        yield _STREAM.format(shapes=shapes, inputs=inputs, outputs=outputs)
