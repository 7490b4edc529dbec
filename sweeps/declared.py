"""Exports the operator samples for random declared targets. Each must be right or refused.

python -m sweeps.declared [COUNT]
"""

from __future__ import annotations

import math
import random
import sys
import warnings
from collections import Counter

import pytorch_to_caffe as p2c
from pytorch_to_caffe.cli.catalog.sample import Sample
from pytorch_to_caffe.cli.catalog.samples import SAMPLES
from pytorch_to_caffe.diagnostics import Code
from pytorch_to_caffe.targets import declare
from pytorch_to_caffe.targets.fork_layers import FORK_LAYERS
from pytorch_to_caffe.targets.forms import FORMS


def outcome(seed: int) -> str:
    """Try one sample on one target, which lacks a random share of all layers and forms."""
    draw = random.Random(seed)
    base = draw.choice(["caffe", "caffe", *p2c.targets.TARGETS])
    optional = sorted({*FORMS, *p2c.targets.Caffe.layer_types} - {"Convolution", "Reshape"})
    without = draw.sample(optional, draw.choice([5, 15, 40]))
    extra = draw.sample(FORK_LAYERS, draw.randrange(len(FORK_LAYERS)))
    target = declare("random", base=base, without=without, extra_layers=extra)
    sample = Sample(SAMPLES[name := draw.choice(sorted(SAMPLES))])
    try:
        result = p2c.export(sample, sample.inputs(), target=target)
    except p2c.ExportError as error:
        faults = [blocker.reason for blocker in error.blockers if blocker.code is Code.INTERNAL]
        return f"{name} on {base}: {faults[0]}" if faults else "refused"
    if lacking := {layer.type for layer in result.net.layer} & set(without):
        return f"{name} on {base}: it has {lacking}"
    # On a chip a fake-quantised sample changes on purpose, and the files must match that change.
    is_right = result.verify(
        "builtin", samples=[sample.inputs(1)], max_change=math.inf, layers=False, check=False
    )
    return "right" if is_right else f"{name} on {base}: wrong"


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    counts: Counter[str] = Counter()
    for seed in range(int(sys.argv[1]) if sys.argv[1:] else 2000):
        if (found := outcome(seed)) not in ("right", "refused"):
            print(f"seed {seed}: {found}", flush=True)
            found = "failed"
        counts[found] += 1
    print(dict(counts))
    sys.exit(counts["failed"] > 0)
