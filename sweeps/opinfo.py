"""Runs PyTorch's own OpInfo samples: each must come out right, or be clearly refused.

python -m sweeps.opinfo [--target opencv] [NAME ...]
"""

from __future__ import annotations

import argparse
import logging
import random
import warnings
from collections import Counter
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils._pytree import tree_flatten, tree_unflatten

import pytorch_to_caffe as p2c
from pytorch_to_caffe.cli.catalog import SAMPLES
from pytorch_to_caffe.diagnostics import Code

# Where OpInfo has another name for an operator of the catalog.
_OTHER_NAMES = {
    *("T", "mT", "__getitem__", "__radd__", "__rsub__", "__rmul__", "__rdiv__", "__rpow__"),
    *("__rmod__", "__rmatmul__", "interpolate", "upsample_bilinear", "upsample_nearest"),
    *("grid_sample", "grid_sampler_2d", "logsigmoid", "normalize", "softmin", "softsign"),
    *("tanhshrink", "vector_norm", "conv_transpose1d", "conv_transpose3d", "max_unpool1d"),
    *("max_unpool3d", "dropout2d", "dropout3d", "feature_alpha_dropout", "cosine_similarity"),
    *(
        "movedim",
        "tile",
        "unflatten",
        "reshape_as",
        "view_as",
        "broadcast_to",
        "std_mean",
        "unique",
    ),
    *("bool", "long", "int", "float", "double", "index_add", "index_copy", "index_fill", "outer"),
}
OPERATORS = {
    op.full_name: op
    for op in op_db
    if op.name.rpartition(".")[2] in {*SAMPLES, *_OTHER_NAMES}
    and not op.name.startswith(("masked.", "sparse.", "special."))
    and op.variant_test_name != "partial_views"  # they read memory outside their input
}


class Call(torch.nn.Module):
    """One sample as a model. Its first ``count`` tensors are inputs, and the rest constants."""

    def __init__(self, function: Any, sample: Any, count: int) -> None:
        super().__init__()
        self.function = function
        self.leaves, self.nesting = tree_flatten(((sample.input, *sample.args), sample.kwargs))
        tensors = [n for n, leaf in enumerate(self.leaves) if isinstance(leaf, Tensor)]
        self.places = tensors[:count]

    def inputs(self) -> tuple[Tensor, ...]:
        return tuple(self.leaves[place] for place in self.places)

    def forward(self, *inputs: Tensor) -> Any:
        given = dict(zip(self.places, inputs, strict=True))
        leaves = [given.get(place, leaf) for place, leaf in enumerate(self.leaves)]
        args, kwargs = tree_unflatten(leaves, self.nesting)
        return self.function(*args, **kwargs)


def trials(name: str, target: str = "caffe", limit: int | None = None) -> Iterator[tuple[str, str]]:
    """The outcome and details for each sample, with one input and with all tensors as inputs."""
    op = OPERATORS[name]
    dtypes = [
        d for d in (torch.float32, torch.bool, torch.int64) if d in op.supported_dtypes("cpu")
    ]
    torch.manual_seed(0)
    samples = list(op.sample_inputs("cpu", dtypes[0])) if dtypes else []
    if limit is not None and len(samples) > limit:
        samples = random.Random(name).sample(samples, limit)
    for sample in samples:
        calls = {len(call.places): call for call in (Call(op.op, sample, n) for n in (1, 99))}
        for count, call in calls.items():
            if count:
                yield _trial(call, target, f"{name} with {count} inputs: {sample.summary()}")


def _trial(call: Call, target: str, described: str) -> tuple[str, str]:
    # Traced on other values, so that the sample's own are the fresh ones.
    example = tuple(x * 0.9 if x.is_floating_point() else x for x in call.inputs())
    try:
        result = p2c.export(call, example, target=target)
        result.verify(target, samples=[call.inputs()], tolerance=1e-4, layers=False)
    except p2c.ExportError as error:
        if "a match would prove nothing" in str(error):
            return "only NaN", described
        our_fault = any(blocker.code is Code.INTERNAL for blocker in error.blockers)
        wrong = isinstance(error, p2c.VerificationError) or our_fault
        return "WRONG" if wrong else "refused", f"{described}\n  {error}"
    return "right", described


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("names", nargs="*", default=list(OPERATORS))
    parser.add_argument("--target", choices=["caffe", "opencv"], default="caffe")
    parser.add_argument("--show", nargs="+", default=["WRONG"], help="the outcomes to print")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    torch.set_num_threads(1)
    counts: Counter[str] = Counter()
    for name in options.names:
        for outcome, details in trials(name, options.target):
            counts[outcome] += 1
            if outcome in options.show:
                print(outcome, details, flush=True)
    print(f"{len(options.names)} operators: {dict(counts)}")
    return int("WRONG" in counts)


if __name__ == "__main__":
    raise SystemExit(main())
