"""Edge models that no library of the sweep ships, written after their papers."""

from __future__ import annotations

import torch
import torch.nn.functional as F
from torch import Tensor, nn


def unit(
    inputs: int, outputs: int, kernel: int, stride: int = 1, groups: int = 1, act: str = ""
) -> nn.Sequential:
    """A convolution, its norm, and the activation "leaky" or "prelu", or none."""
    convolution = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, groups=groups, bias=False)
    activations = {"": [], "leaky": [nn.LeakyReLU(0.1)], "prelu": [nn.PReLU(outputs)]}
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), *activations[act])


class Context(nn.Module):
    """RetinaFace's three branches, which see 3, 5 and 7 pixels."""

    def __init__(self, width: int) -> None:
        super().__init__()
        part = width // 4
        self.three, self.shared = unit(width, 2 * part, 3), unit(width, part, 3, act="leaky")
        self.five = unit(part, part, 3)
        self.seven = nn.Sequential(unit(part, part, 3, act="leaky"), unit(part, part, 3))

    def forward(self, x: Tensor) -> Tensor:
        shared = self.shared(x)
        return torch.cat([self.three(x), self.five(shared), self.seven(shared)], 1).relu()


class RetinaFace(nn.Module):
    """With a quarter-width MobileNet. It gives boxes, scores and landmarks for each anchor."""

    def __init__(self) -> None:
        super().__init__()
        stages, inputs = [], 8
        for widths in ([16, -32, 32, -64, 64], [-128, *[128] * 5], [-256, 256]):
            layers = []
            for width in widths:  # a negative width halves the map
                layers.append(unit(inputs, inputs, 3, 1 + (width < 0), inputs, "leaky"))
                layers.append(unit(inputs, inputs := abs(width), 1, act="leaky"))
            stages.append(nn.Sequential(*layers))
        self.stem, self.stages = unit(3, 8, 3, 2, act="leaky"), nn.ModuleList(stages)
        self.lateral = nn.ModuleList(unit(width, 64, 1, act="leaky") for width in (64, 128, 256))
        self.merge = nn.ModuleList(unit(64, 64, 3, act="leaky") for _ in range(2))
        self.context = nn.ModuleList(Context(64) for _ in range(3))
        self.heads = nn.ModuleList(nn.Conv2d(64, 2 * n, 1) for n in (4, 2, 10) for _ in range(3))

    def forward(self, x: Tensor) -> tuple[Tensor, ...]:
        x = self.stem(x)
        maps = []
        for stage, lateral in zip(self.stages, self.lateral, strict=True):
            maps.append(lateral(x := stage(x)))
        for level in (1, 0):
            coarser = F.interpolate(maps[level + 1], size=maps[level].shape[2:])
            maps[level] = self.merge[level](maps[level] + coarser)
        maps = [context(x) for context, x in zip(self.context, maps, strict=True)]
        rows = [head(maps[n % 3]).permute(0, 2, 3, 1) for n, head in enumerate(self.heads)]
        rows = [row.reshape(len(row), -1, row.shape[3] // 2) for row in rows]
        boxes, scores, landmarks = (torch.cat(rows[n : n + 3], 1) for n in (0, 3, 6))
        return boxes, scores.softmax(-1), landmarks


class Bottleneck(nn.Sequential):
    def __init__(self, inputs: int, outputs: int, inner: int, stride: int) -> None:
        widen, spread = (
            unit(inputs, inner, 1, act="prelu"),
            unit(inner, inner, 3, stride, inner, "prelu"),
        )
        super().__init__(widen, spread, unit(inner, outputs, 1))
        self.is_residual = stride == 1

    def forward(self, x: Tensor) -> Tensor:
        return x + super().forward(x) if self.is_residual else super().forward(x)


class MobileFaceNet(nn.Sequential):
    """A PReLU net that turns a face of 112 by 112 pixels into a vector of length 1."""

    def __init__(self) -> None:
        layers: list[nn.Module] = [unit(3, 64, 3, 2, act="prelu"), unit(64, 64, 3, 1, 64, "prelu")]
        for inputs, width, inner, count in [
            (64, 64, 128, 4),
            (64, 128, 256, 6),
            (128, 128, 512, 2),
        ]:
            layers.append(Bottleneck(inputs, width, inner, 2))
            layers += [Bottleneck(width, width, 2 * width, 1) for _ in range(count)]
        layers += [unit(128, 512, 1, act="prelu"), nn.Conv2d(512, 512, 7, groups=512, bias=False)]
        layers += [nn.BatchNorm2d(512), nn.Flatten(), nn.Linear(512, 128), nn.BatchNorm1d(128)]
        super().__init__(*layers)

    def forward(self, x: Tensor) -> Tensor:
        return F.normalize(super().forward(x))


class KeywordSpotter(nn.Module):
    """TC-ResNet8: residual Conv1d blocks over 40 cepstral coefficients."""

    def __init__(self) -> None:
        super().__init__()

        def temporal(inputs: int, outputs: int, kernel: int, stride: int) -> nn.Sequential:
            convolution = nn.Conv1d(inputs, outputs, kernel, stride, kernel // 2, bias=False)
            return nn.Sequential(convolution, nn.BatchNorm1d(outputs))

        widths = [(16, 24), (24, 32), (32, 48)]
        self.stem, self.classifier = nn.Conv1d(40, 16, 3, padding=1), nn.Linear(48, 12)
        self.blocks = nn.ModuleList(
            nn.Sequential(temporal(a, b, 9, 2), nn.ReLU(), temporal(b, b, 9, 1)) for a, b in widths
        )
        self.shortcuts = nn.ModuleList(temporal(a, b, 1, 2) for a, b in widths)

    def forward(self, x: Tensor) -> Tensor:
        x = self.stem(x)
        for block, shortcut in zip(self.blocks, self.shortcuts, strict=True):
            x = (block(x) + shortcut(x).relu()).relu()
        return self.classifier(x.mean(2)).softmax(1)
