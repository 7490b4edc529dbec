"""What the tests share. A missing runtime fails a test; nothing here skips."""

import tempfile
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn
from torch.utils._pytree import tree_leaves, tree_map_only

import pytorch_to_caffe as p2c
from pytorch_to_caffe import runtimes
from pytorch_to_caffe.diagnostics import Code

JUDGE = {"caffe": "caffe", "opencv": "opencv", "dpu": "builtin", "nnie": "builtin"}


class Net(nn.Module):
    """``Net(lambda m, x: m.conv(x), conv=...)``. Tensors among the parts become buffers."""

    def __init__(self, function, **parts):
        super().__init__()
        self.function = function
        for name, part in parts.items():
            if isinstance(part, (nn.Module, nn.Parameter)):
                setattr(self, name, part)
            else:
                self.register_buffer(name, part)

    def forward(self, *inputs):
        return self.function(self, *inputs)


def as_module(function):
    return function if isinstance(function, nn.Module) else Net(lambda _, *xs: function(*xs))


def vary_norms(model):
    """Fresh norms are identities, which would hide a wrong weight or eps."""
    with torch.no_grad():
        for module in model.modules():
            if "Norm" in type(module).__name__:
                for name, tensor in [*module.named_parameters(), *module.named_buffers()]:
                    if tensor.is_floating_point():
                        positive = name in ("running_var", "weight")
                        tensor.uniform_(*((0.4, 1.6) if positive else (-0.5, 0.5)))
    return model


def assert_right(model, args, other=None, *, tolerance=1e-4, **options):
    """Export on ``args``, and judge the saved files on other inputs in the target's runtime."""
    result = p2c.export(as_module(model), args, **options)
    if other is None:
        floats = all(x.is_floating_point() for x in tree_leaves(args) if torch.is_tensor(x))
        other = tree_map_only(torch.Tensor, _redrawn, args) if floats else None
    samples = 2 if other is None else [other]
    result.verify(JUDGE[result.target], samples=samples, tolerance=tolerance, layers=False)
    return result


def _redrawn(x):
    return torch.randn(x.shape) * (x.float().std(correction=0) or 1)


def refusal(model, args, **options):
    with pytest.raises(p2c.ExportError) as caught:
        p2c.export(as_module(model), args, **options)
    assert not faults(caught.value)
    return caught.value


def faults(error):
    """The blockers that come from broken code, and not from the model."""
    return [b for b in error.blockers if b.code in (Code.INTERNAL, Code.CONVERTER_FAILED)]


def layer_types(result):
    return [layer.type for layer in result.net.layer if layer.type != "Input"]


def saved(result, folder):
    paths = folder / "net.prototxt", folder / "net.caffemodel"
    result.save(*paths)
    return paths


def run_saved(result, *inputs):
    """The outputs that the target's runtime computes from the saved files."""
    with tempfile.TemporaryDirectory() as folder:
        runtime = runtimes.load(JUDGE[result.target], runtimes.Files(*saved(result, Path(folder))))
        fed = {name: x.float().numpy() for name, x in zip(result.inputs, inputs, strict=True)}
        blobs = runtime.run(fed, result.output_names)
    return [blobs[name] for name in result.output_names]


def assert_close(got, expected, tolerance=1e-4):
    expected = expected.detach().numpy() if torch.is_tensor(expected) else expected
    assert got.shape == expected.shape
    np.testing.assert_allclose(got, expected, rtol=0, atol=tolerance * np.abs(expected).max())
