"""Seeded random programs: operators, broadcasting, views, in-place writes and shared modules."""

# ruff: noqa: E501
from __future__ import annotations

import functools
import random
import re
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

# Each step is source text, so that a failing program can be printed and pasted into a test.
# x, y: earlier tensors. d, e: axes of x. k, s, p: a kernel, stride and padding. c: a number.
# n, m: small sizes. w(...): a constant. layer(...): a module, at times one that was used before.
_STEPS = """
x.relu() | x.sigmoid() | x.tanh() | F.relu6(x * 3) | F.leaky_relu(x, {c}) | F.elu(x, {c}) | F.silu(x)
F.gelu(x) | F.hardswish(x) | F.hardsigmoid(x) | F.softplus(x) | F.mish(x) | x.abs() | -x | x.sin()
x.clamp(-{n}, {c}) | x.clamp(min={c}) | x.clamp(max={c}) | F.threshold(x, {c}, {n}) | x.erf()
(x.abs() + 0.5).sqrt() | (x * x + 1).rsqrt() | (x.abs() + 0.1).log() | x.tanh().exp() | x ** 2
x + {c} | {c} - x | x * {c} | x / {n} | {c} / (x.abs() + 1) | x * {c} + {n} | (x * {n}).floor()
x + y | x - y | x * y | x / (y.abs() + 1) | torch.maximum(x, y) | torch.minimum(x, y)
x + y | x * y | torch.add(x, y, alpha={c}) | x + x | x * x.sigmoid() | torch.where(x > y, x, y * {c})
x + w({like}) | x * w({like}) | w({like}) - x | x / (w({like}).abs() + 1) | x * w({like}) + w({like})
x * x.mean({d}, keepdim=True) | x - x.amax({d}, keepdim=True) | x.masked_fill(w({like}) > 0, {c})
x.masked_fill(x < x.mean({d}, keepdim=True) - 0.1, -torch.inf).softmax({d}) | (x > {c}).float()
x.sum({d}) | x.mean(({d}, {e})) | x.amax({d}) | x.min({d}).values | x.sum() | x.mean({d}, True)
x.var({d}, correction=0) | x.logsumexp({d}) | x.cumsum({d}) | x.softmax({d}) | x.log_softmax({d})
x.argmax({d}).float() | x.topk({n}, {d}).values | F.normalize(x, dim={d}) | x.prod({d})
x.transpose({d}, {e}) | x.permute({order}) | x.permute({order}).contiguous() | x.flatten({d})
x.flatten({d}, {e}) | x.unsqueeze({d}) | x.squeeze({d}) | x.reshape({n}, -1) | x.reshape(-1, {n}, {m})
x.unflatten({d}, ({n}, -1)) | x.reshape(len(x), -1, {n}, {m}) | x[None] | x.clone() | x.detach()
x.narrow({d}, {p}, {n}) | x.select({d}, -1) | x[..., {p}::{s}] | x[:, {p}:-1] | x.chunk({n}, {d})[-1]
x.split({n}, {d})[0] | x.flip({d}) | x.roll({n}, {d}) | x.unfold({d}, {n}, {s}) | x.diagonal(0, {d}, {e})
x.repeat_interleave({n}, {d}) | x.unsqueeze(-1).expand(*x.shape, {n}) | x.tile({n}) | x.tril({p})
x.index_select({d}, torch.tensor([{p}, 0, {p}])) | x.gather({d}, x.argmin({d}, True))
torch.cat([x, y], {d}) | torch.cat([x, x * {c}, x], {d}) | torch.stack([x, y], {d})
torch.cat([w(*x.shape), x], {d}) | torch.cat(x.chunk(2, {d})[::-1], {d})
F.pad(x, ({p}, {n})) | F.pad(x, (0, 1, {p}, {p})) | F.pad(x, ({p}, {p}, -1, {m}), value={c})
F.pad(x, ({p}, 1, 1, {p}), 'reflect') | F.pad(x, ({n}, {p}), 'replicate')
x.relu_() | x.add_(y) | x.mul_({c}) | x.sub_({c}) | x.copy_(y.clone()) | x.sigmoid_() | x.clamp_(-1, 1)
x.narrow({d}, {p}, 1).mul_({c}) | x[..., ::2].add_({c}) | x.select({d}, 0).zero_()
x.transpose({d}, {e})[{p}:].tanh_() | x[..., :1].copy_(y[..., -1:].clone()) | x.masked_fill_(y > 0, {c})
x.view(-1)[{p}::{n}].neg_() | torch.zeros(2, *x.shape)[{s} % 2].copy_(x)._base
x @ y | x @ x.mT | x @ w(x.shape[-1], {n}) | w({n}, x.shape[-2]) @ x | x.mT @ y
F.scaled_dot_product_attention(x, y, y, is_causal={flag}) | layer(nn.Linear, x.shape[-1], {m}, {flag})(x)
layer(nn.Linear, x.shape[-1], x.shape[-1])(x) | layer(nn.Linear, x[0].numel(), {m})(x.flatten(1))
layer(nn.LayerNorm, x.shape[{d}:])(x) | layer(nn.GroupNorm, {s}, x.shape[1])(x) | F.dropout(x, 0.3, False)
layer(nn.BatchNorm1d, x.shape[1])(x) | layer(nn.PReLU, x.shape[1])(x) | F.max_pool1d(x, {k}, {s})
layer(nn.Conv1d, x.shape[1], {m}, {k}, {s}, {p})(x) | layer(nn.Conv3d, x.shape[1], {m}, {k}, {s}, {p})(x)
layer(nn.GRU, x.shape[-1], {m})(x)[0] | layer(nn.LSTM, x.shape[-1], {m}, 1, True, {flag}, 0, {flag})(x)[0]
"""
_IMAGE_STEPS = """
layer(nn.Conv2d, x.shape[1], {m}, {k}, {s}, {p})(x) | layer(nn.Conv2d, x.shape[1], x.shape[1], 3, 1, 1)(x)
layer(nn.Conv2d, x.shape[1], {m}, ({k}, {n}), ({s}, 1), ({p}, 1), (1, {s}), 1, {flag})(x)
layer(nn.Conv2d, x.shape[1], x.shape[1] * {s}, {k}, {s}, {p}, {n}, x.shape[1])(x)
layer(nn.Conv2d, x.shape[1], 2 * {n}, {k}, 1, 'same', 1, 2)(x) | layer(nn.Conv2d, x.shape[1], {m}, 1)(x)
layer(nn.ConvTranspose2d, x.shape[1], 2 * {n}, {k}, {s}, {p}, {s} - 1, 1 + {flag}, True, {n})(x)
layer(nn.BatchNorm2d, x.shape[1])(x) | layer(nn.BatchNorm2d, x.shape[1], 1e-3, 0.1, {flag})(x).relu()
layer(nn.InstanceNorm2d, x.shape[1], 1e-3, 0.1, True)(x) | F.local_response_norm(x, {k}, 0.5)
F.max_pool2d(x, {k}, {s}, {p}, 1, {flag}) | F.max_pool2d(x, ({k}, {n}), ({n}, {s}), (0, {p}))
F.avg_pool2d(x, {k}, {s}, {p}, {flag}, {flag2}) | F.avg_pool2d(x, ({n}, {k}), ({s}, {m}), ({p}, 0), {flag})
F.adaptive_avg_pool2d(x, ({n}, {m})) | F.adaptive_max_pool2d(x, {n}) | F.adaptive_avg_pool2d(x, 1)
F.interpolate(x, scale_factor={n}) | F.interpolate(x, ({m}, {k})) | F.pixel_shuffle(x, 2)
F.interpolate(x, scale_factor={n}, mode='bilinear', align_corners={flag}) | F.pixel_unshuffle(x, 2)
F.interpolate(x, ({m}, 7), mode='bilinear') | F.channel_shuffle(x, 2) | F.unfold(x, {k}, 1, {p}, {s})
F.max_pool2d(x, 7 + 2 * {n}, {s}, 3 + {n}) | F.avg_pool2d(x, 3 * {k}, 3 * {n}) | x.amax((2, 3), True)
torch.cat([x, y], 1) | x.chunk(2, 1)[-1] | x[:, :, ::2, 1::2] | F.relu6(x * 4) | x - y | F.leaky_relu(x)
F.pad(x, (0, 1, 0, 1)) | x * w(x.shape[1], 1, 1) + {c} | x + y | x.relu()
"""
# What noise and ordinary sizes hide. eps: a small epsilon. int: a narrow type. state: a dict that
# outlives the call.
_HARSH_STEPS = """
-(1 - squashed(x.sigmoid(), x) + {eps}).log() | x / (1 - squashed(x.tanh(), x).abs() + {eps}) / 1e9 | (x.relu() + {eps}).log()
((x > {c}).float() - 1 + {eps}).abs().log() | (((x > 0).float() - 1) * {c} * 3).sign() | (x.relu() * {c}).abs().add({eps}).rsqrt() / 1e4
((1 - (x > 0).float()) @ w(x.shape[-1], {n}).abs() > 0).float() | ((x > 0).float().sum({d}) * 0.1 - 0.1 >= 0).float()
(F.conv2d(1 - (x > 0).float(), torch.full((1, x.shape[1], {k}, {k}), 1 / 27)) > 0).float()
x.masked_fill(y > {c}, -1e9).softmax({d}) | (x + (1 - (y > 0).float()) * -1e4).softmax({d})
F.scaled_dot_product_attention(x, x, x, (x > 0)[..., :1]) | (x * (y > 0)).sum({d}) / ((y > 0).sum() + {eps}) / 1e9
F.normalize(x.relu(), dim={d}) | torch.cat([x * 600, y.sigmoid()], {d}) | (x * 30).sigmoid() | (x - 2000.5) * 3.1 + 6201
(~whole(x, {int})).float() | (whole(x, {int}) << {n}).float() | (whole(x, {int}) >> {n}).float()
(whole(x, {int}) + whole(y, {int})).float() | (whole(x, {int}) @ whole(x, {int}).mT).float() | (whole(x, {int}) % {m}).float()
(whole(x, {int}) // {m}).float() | whole(x, {int}).amax({d}).float() | whole(x, {int}).sum({d}).float() | (whole(x, {int}) > -{n}).float()
F.avg_pool2d(whole(x, torch.int64), {k}).float() | ((whole(x, torch.int64) + 2**24 - 200) % {m}).float() | (x.double() * {c}).float()
x + remember(state, x) | x * tick(state) | torch.maximum(x, remember(state, x)) | x + state.setdefault(x.shape[-1:], w(x.shape[-1]))
x / len(x) | x + x[[0]] | x * x.shape[{d}] | x / x.numel() | x.view(1, -1).softmax(1).view_as(x)
x if len(x) < 3 else -x | x + torch.arange(x.shape[-1]) | x[: max(len(x) // 2, 1)] | x.view(len(x), -1)
"""
# What a DPU has an engine for.
_CHIP_STEPS = """
F.leaky_relu(layer(nn.Conv2d, x.shape[1], {m}, {k}, 1, {p})(x), 26 / 256) | (x + y).relu() | x + y * 30
F.relu6(layer(nn.Conv2d, x.shape[1], x.shape[1], 3, {s}, 1, 1, x.shape[1])(x * 4)) | x + y + x.relu()
layer(nn.ConvTranspose2d, x.shape[1], x.shape[1], {k}, {s}, {p}, 0, x.shape[1])(x) | x * 300 | x / 300
F.avg_pool2d(x, {k} + {m} - 2, {s}, {p}) | F.avg_pool2d(x, 3, 1, 1).relu() | F.max_pool2d(x, 2).relu()
F.interpolate(x, scale_factor=2 * {s}, mode='bilinear') | F.interpolate(x, scale_factor=({m}, {n}))
layer(nn.Linear, x[0].numel(), {m})(x.flatten(1)) | x.mean((2, 3)) | torch.cat([x, y], {d})
layer(nn.Linear, {m}, {k})(layer(nn.Linear, x.shape[1], {m})(x.mean((2, 3))).relu()) | F.hardswish(x * 3)
F.hardsigmoid(x * 3) | x * y | x * F.hardsigmoid(layer(nn.Conv2d, x.shape[1], x.shape[1], 1)(x.mean((2, 3), True)))
"""
STEPS, IMAGE_STEPS, HARSH_STEPS, CHIP_STEPS = (
    [step.strip() for line in text.strip().splitlines() for step in line.split(" | ")]
    for text in (_STEPS, _IMAGE_STEPS, _HARSH_STEPS, _CHIP_STEPS)
)
_SIZES = {"k": (1, 4), "s": (1, 3), "p": (0, 2), "n": (1, 3), "m": (1, 6)}
_NARROW_TYPES = (torch.uint8, torch.int8, torch.int16)
_LARGEST = 20_000  # elements in a tensor


def _whole(x: Tensor, dtype: torch.dtype) -> Tensor:
    return (x * 20).clamp(0, 120).round().to(dtype)


def _remember(state: dict[Any, Any], x: Tensor) -> Tensor:
    """Give the mean of the previous call's ``x``."""
    previous, state["previous"] = state.get("previous", torch.zeros(())), x.mean()
    return previous


def _tick(state: dict[Any, Any]) -> int:
    state["calls"] = state.get("calls", 0) + 1
    return state["calls"] % 3


class Program(nn.Module):
    """A ``harsh`` one also has small epsilons, masks, narrow integers, state and sizes in Python."""

    image_steps = IMAGE_STEPS

    def __init__(self, seed: int, harsh: bool = False) -> None:
        super().__init__()
        self._harsh = harsh
        self.state: dict[Any, Any] = {}
        self._random = random.Random(seed)
        self._generator = torch.Generator().manual_seed(seed)
        self._input_noise = torch.Generator().manual_seed(0)
        self._parts: dict[tuple[Any, ...], Any] = {}
        self.layers = nn.ModuleList()
        self.steps: list[str] = []
        self._cnn = seed % 4 == 0  # the kind that chips take
        rank = 4 if self._cnn else self._random.choice([1, 2, 3, 3, 4, 4, 4, 4, 5])
        shape = [
            self._random.choice([1, 1, 2]),
            *self._random.choices(range(1, 21 if self._cnn else 9), k=rank - 1),
        ]
        self.shapes = [shape if rank > 1 else [5]] * self._random.choice([1, 1, 2])
        length = self._random.randint(2, 12)
        while len(self.steps) < length:
            self._grow()
        last = len(self.shapes) + length - 1
        self.returned = [last, *self._random.sample(range(last), self._random.choice([0, 1, 2]))]
        self.state.clear()

    def inputs(self) -> tuple[Tensor, ...]:
        return tuple(torch.randn(shape, generator=self._generator) for shape in self.shapes)

    def extreme_inputs(self) -> list[tuple[Tensor, ...]]:
        """Inputs that saturate activations, and inputs that make every mask all true or all false."""
        sign = self._random.choice([-1, 1])
        masking = tuple(sign * (20 + x.abs()) for x in self.inputs())
        return [tuple(30 * x for x in self.inputs()), masking]

    def forward(self, *inputs: Tensor, noise: float = 0.0) -> list[Tensor]:
        tensors = self._run(inputs, noise)
        return [tensors[index] for index in self.returned]

    def all_tensors(self, inputs: tuple[Tensor, ...]) -> list[Tensor]:
        return self._run(inputs)

    def __str__(self) -> str:
        lines = [f"t[{n}] = torch.randn({shape})" for n, shape in enumerate(self.shapes)]
        lines += [f"t[{n}] = {step}" for n, step in enumerate(self.steps, len(lines))]
        return "\n".join([*lines, f"return {self.returned}"])

    def _run(self, inputs: tuple[Tensor, ...], noise: float = 0.0) -> list[Tensor]:
        tensors = [x.clone() for x in inputs]
        for x in tensors if noise else ():  # a first step may magnify its own rounding too
            x *= 1 + noise * torch.randn(x.shape, generator=self._input_noise)
        names = {"torch": torch, "F": F, "nn": nn, "w": self._constant, "layer": self._layer}
        names |= {"state": self.state, "remember": _remember, "tick": _tick, "whole": _whole}
        names["squashed"] = functools.partial(self._squashed, noise)
        for step in self.steps:
            tensors.append(eval(step, {**names, "t": tensors}))
            if noise and 0 not in tensors[-1].stride():
                scale = tensors[-1].abs() + tensors[-1].abs().mean() * (tensors[-1] != 0)
                tensors[-1] += noise * scale * torch.randn(scale.shape, generator=self._generator)
        return tensors

    def _squashed(self, noise: float, y: Tensor, x: Tensor) -> Tensor:
        """Add noise to a sigmoid inside a step, except where every runtime gives exactly 1."""
        if not noise:
            return y
        return y * (1 - noise * torch.rand(y.shape, generator=self._generator) * (x.abs() < 19))

    @torch.no_grad()
    def _grow(self) -> None:
        """Add one step, unless PyTorch refuses it or its result is unusable."""
        draw, tensors = self._random, self._run(self.inputs())
        x = len(tensors) - 1 if draw.random() < 0.7 else draw.randrange(len(tensors))
        shape = tensors[x].shape
        axes = range(-len(shape), len(shape)) if shape else [0]
        is_image = len(shape) == 4 and draw.random() < (0.9 if self._cnn else 0.4)
        steps, harsh = self.image_steps if is_image else STEPS, {}
        if self._harsh and draw.random() < 0.25:
            steps = HARSH_STEPS
            harsh = {"eps": draw.choice([1e-6, 1e-8, 1e-12]), "int": draw.choice(_NARROW_TYPES)}
        step = draw.choice(steps).format(
            **harsh,
            **{name: draw.choice(axes) for name in "de"},
            **{name: draw.random() < 0.5 for name in ("flag", "flag2")},
            **{name: draw.randint(*span) for name, span in _SIZES.items()},
            c=round(draw.uniform(-2, 2), 2),
            order=draw.sample(range(len(shape)), len(shape)),
            like=", ".join(str(draw.choice([1, n])) for n in shape[draw.randint(0, 2) :]),
        )
        step = re.sub(
            r"\by\b", f"t[{draw.randrange(len(tensors))}]", re.sub(r"\bx\b", f"t[{x}]", step)
        )
        self.steps.append(step)
        try:
            result = self._run(self.inputs())[-1]
            usable = 0 < result.numel() <= _LARGEST and result.abs().max() < 1e4 and result.ndim < 7
        except (RuntimeError, ValueError, IndexError, AssertionError, TypeError):
            usable = False
        if not usable:
            self.steps.pop()

    def _constant(self, *shape: int) -> Tensor:
        if shape not in self._parts:
            self._parts[shape] = torch.randn(shape, generator=self._generator)
        return self._parts[shape]

    def _layer(self, cls: type[nn.Module], *arguments: Any) -> nn.Module:
        if (cls, arguments) not in self._parts:
            module = self._parts[cls, arguments] = cls(*arguments).eval()
            for name, tensor in module.state_dict().items():
                if tensor.is_floating_point():
                    span = (0.3, 2) if name == "running_var" else (-0.7, 0.7)
                    tensor.uniform_(*span, generator=self._generator)
            self.layers.append(module)
        return self._parts[cls, arguments]


class ChipProgram(Program):
    """One on feature maps, with more of the steps that a DPU runs."""

    image_steps = [*IMAGE_STEPS, *CHIP_STEPS]  # noqa: RUF012

    def __init__(self, seed: int) -> None:
        super().__init__(4 * seed)
