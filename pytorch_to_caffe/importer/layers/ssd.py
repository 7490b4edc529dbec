"""The layers of the SSD detector's fork."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from enum import Enum

import torch
from torch import Tensor

from caffe_proto import Block, FormatError

from ...diagnostics.limits import MAX_BLOB_ELEMENTS
from ...tasks import Detect
from .layer import ANY, Layer, Shapes, aligned

CodeType = Enum("CodeType", "CORNER CENTER_SIZE CORNER_SIZE")


class Normalize(Layer):
    block = "norm_param"
    across_spatial: bool = True
    channel_shared: bool = True
    eps: float = 1e-10

    def weight_shapes(self, rank: int) -> Shapes:
        return {"weight": () if self.channel_shared else (ANY,)}

    def forward(self, x: Tensor) -> Tensor:
        squares = (x * x).sum(list(range(1, x.ndim)) if self.across_spatial else 1, True)
        return x * (squares + self.eps).rsqrt() * aligned(self.weight, x, 1)


class PriorBox(Layer):
    """Gives 1 x 2 x numbers: the corners of each cell's boxes, and then their variances."""

    min_size: tuple[float, ...]
    max_size: tuple[float, ...] = ()
    aspect_ratio: tuple[float, ...] = ()
    flip: bool = True
    clip: bool = False
    variance: tuple[float, ...] = (0.1,)
    img_size: int = 0
    img_h: int = 0
    img_w: int = 0
    step: float = 0.0
    step_h: float = 0.0
    step_w: float = 0.0
    offset: float = 0.5

    def forward(self, x: Tensor, image: Tensor) -> Tensor:
        rows, columns = x.shape[2:]
        height = self.img_h or self.img_size or image.shape[2]
        width = self.img_w or self.img_size or image.shape[3]
        xs = (torch.arange(columns) + self.offset) * (self.step_w or self.step or width / columns)
        ys = (torch.arange(rows) + self.offset) * (self.step_h or self.step or height / rows)
        centres = torch.stack(torch.meshgrid(xs, ys, indexing="xy"), 2)[:, :, None]
        halves = torch.tensor(list(self._sides())) / 2
        corners = torch.cat([centres - halves, centres + halves], 3) / torch.tensor(
            [width, height] * 2
        )
        corners = corners.clamp(0, 1) if self.clip else corners
        both = torch.stack([corners, torch.tensor(self.variance).expand_as(corners)])
        return both.reshape(1, 2, -1).to(x.device, x.dtype)

    def _sides(self) -> Iterator[tuple[float, float]]:
        """Give the width and the height of each box of a cell."""
        ratios = [1.0]
        for ratio in self.aspect_ratio:
            if all(abs(ratio - known) >= 1e-6 for known in ratios):
                ratios += [ratio, 1 / ratio] if self.flip else [ratio]
        for small, large in itertools.zip_longest(self.min_size, self.max_size):
            yield small, small
            if large:
                yield math.sqrt(small * large), math.sqrt(small * large)
            yield from ((small * math.sqrt(r), small / math.sqrt(r)) for r in ratios[1:])


class DetectionOutput(Layer):
    """Gives every box's corners, as shares of the image, and its scores. ``task`` does the rest."""

    only = {"share_location": True, "normalized_bbox": True}
    ignored = ("save_output_param", "visualize", "visualize_threshold", "save_file")
    num_classes: int
    background_label_id: int = 0
    code_type: CodeType = CodeType.CORNER
    variance_encoded_in_target: bool = False
    clip: bool = False
    confidence_threshold: float = 0.0
    keep_top_k: int = -1
    nms_param: Block = Block()

    def __init__(self, settings: Block, bottoms: int, tops: int) -> None:
        super().__init__(settings, bottoms, tops)
        nms = _Nms(self.nms_param, 0, 0)
        if self.background_label_id not in (0, -1):
            raise FormatError("background_label_id can only be 0 or -1 here")
        self.task = Detect(
            "boxes_scores",
            score=max(self.confidence_threshold, 0),
            iou=nms.nms_threshold,
            most=self.keep_top_k if self.keep_top_k > 0 else MAX_BLOB_ELEMENTS,
            per_class=nms.top_k if nms.top_k > 0 else MAX_BLOB_ELEMENTS,
            box_format="xyxy",
            first_class=self.background_label_id + 1,
        )

    def forward(self, offsets: Tensor, scores: Tensor, priors: Tensor) -> list[Tensor]:
        corners, variances = priors[0].reshape(2, -1, 4)
        if self.variance_encoded_in_target:
            variances = torch.ones_like(variances)
        offsets = offsets.reshape(len(offsets), -1, 4)
        near, far = corners.split(2, 1)
        sides = far - near
        if self.code_type is CodeType.CENTER_SIZE:
            moves, growths = offsets.split(2, 2)
            centres = moves * (variances[:, :2] * sides) + (near + far) / 2
            halves = (growths * variances[:, 2:]).exp() * (sides / 2)
            boxes = torch.cat([centres - halves, centres + halves], 2)
        else:
            units = sides.repeat(1, 2) if self.code_type is CodeType.CORNER_SIZE else 1
            boxes = offsets * (variances * units) + corners
        scores = scores.reshape(len(scores), len(corners), self.num_classes)
        return [boxes.clamp(0, 1) if self.clip else boxes, scores]


class _Nms(Layer):
    only = {"eta": 1.0}
    nms_threshold: float = 0.3
    top_k: int = -1

    def forward(self) -> None:
        """It only reads its block."""
