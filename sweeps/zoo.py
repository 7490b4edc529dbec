"""The models of the sweep. Each builder returns a model and a function that draws its inputs."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_leaves

from . import edge

Draw = Callable[[int], tuple[Tensor, ...]]  # batch size to inputs
Built = tuple[nn.Module, Draw]

CLASSIC = (
    *("alexnet", "vgg11_bn", "resnet18", "resnet50", "resnext50_32x4d", "squeezenet1_1"),
    *("densenet121", "googlenet", "inception_v3", "mobilenet_v2", "mnasnet0_5", "regnet_y_400mf"),
)
MODERN = (
    *("mobilenet_v3_small", "shufflenet_v2_x0_5", "efficientnet_b0", "convnext_tiny"),
    *("vit_b_32", "swin_t", "lraspp_mobilenet_v3_large", "fcn_resnet50"),
)
OTHER_FAMILIES = (
    *("efficientnet_v2_s", "regnet_x_400mf", "wide_resnet50_2", "swin_v2_t", "maxvit_t"),
    *("deeplabv3_mobilenet_v3_large", "r3d_18"),
)


def images(*shape: int) -> Draw:
    return lambda batch: (torch.randn(batch, *shape),)


@torch.no_grad()
def made_responsive(model: nn.Module, draw: Draw) -> Built:
    """Fresh weights leave many outputs all but constant, and then any export would match.

    Others make a net so chaotic that PyTorch's float32 and float64 disagree. Those are damped.
    """
    gains = []
    for name, parameter in model.named_parameters():
        if parameter.min() == parameter.max():  # norms, zeroed heads, layer scales
            if _is_matrix(name, parameter):
                _redraw(parameter)
            elif name.endswith("bias"):
                parameter.normal_(0, 0.1)
            else:
                gains.append(parameter.uniform_(0.2, 0.6))
    for _ in range(4):
        _calibrate(model.eval(), draw(2))
        (x,) = draw(1)
        exact, nudged = (
            tree_leaves(model(x * (1 + size * torch.randn_like(x))))[0] for size in (0, 1e-6)
        )
        largest = exact.abs().max()
        if (exact - tree_leaves(model(x.flip(-1)))[0]).abs().max() < 2e-3 * largest:
            for name, parameter in model.named_parameters():
                if _is_matrix(name, parameter):
                    _redraw(parameter)
        elif (exact - nudged).abs().max() < 1e-4 * largest:
            break
        else:
            for gain in gains:
                gain /= 2
    return model, draw


def _is_matrix(name: str, parameter: Tensor) -> bool:
    return parameter.ndim > 1 and name.endswith("weight") and parameter[0].numel() > 1


def _redraw(matrix: Tensor) -> None:
    """At the size that keeps its input's variance."""
    matrix.normal_(0, matrix[0].numel() ** -0.5)


def _calibrate(model: nn.Module, inputs: tuple[Tensor, ...]) -> None:
    def measure(norm: Any, inputs: tuple[Tensor]) -> None:
        variance, mean = torch.var_mean(inputs[0].movedim(1, 0).flatten(1), 1, correction=0)
        norm.running_mean.copy_(mean)
        # Two samples can give a variance near zero, which would magnify rounding without end.
        norm.running_var.copy_(variance + 0.2 * inputs[0].square().mean())

    norms = [m for m in model.modules() if getattr(m, "running_var", None) is not None]
    hooks = [norm.register_forward_pre_hook(measure) for norm in norms]
    model(*inputs)
    for hook in hooks:
        hook.remove()


def torchvision_model(name: str) -> Built:
    import torchvision.models as models

    options: dict[str, Any] = {}
    if name in ("googlenet", "inception_v3"):
        options = {"transform_input": True, "init_weights": False}
    elif name in models.list_models(models.segmentation):
        options = {"weights_backbone": None}
    shape = {"inception_v3": (3, 299, 299), "r3d_18": (3, 8, 112, 112)}.get(name, (3, 224, 224))
    return made_responsive(models.get_model(name, **options), images(*shape))


class BackboneAndHead(nn.Module):
    def __init__(self, detector: Any) -> None:
        super().__init__()
        self.backbone, self.head = detector.backbone, detector.head

    def forward(self, x: Tensor) -> Any:
        return self.head(list(self.backbone(x).values()))


def detector(name: str) -> Built:
    import torchvision.models as models

    model = BackboneAndHead(models.get_model(name, weights_backbone=None))
    return made_responsive(model, images(3, 320, 320))


def timm_model(name: str) -> Built:
    """``name@size`` shrinks an input whose attention maps would not fit in memory in Caffe."""
    import timm

    name, _, side = name.partition("@")
    model = timm.create_model(name)
    shape = (3, int(side), int(side)) if side else model.pretrained_cfg["input_size"]
    return made_responsive(model, images(*shape))


def yolo(name: str, size: int = 320) -> Built:
    os.environ.update(YOLO_OFFLINE="true", YOLO_AUTOINSTALL="false", YOLO_VERBOSE="false")
    from ultralytics import YOLO

    return made_responsive(YOLO(f"{name}.yaml").model, images(3, size, size))


def leaky_yolo(name: str) -> Built:
    model, draw = yolo(name)
    for module in list(model.modules()):
        if isinstance(getattr(module, "act", None), nn.SiLU):
            module.act = nn.LeakyReLU(26 / 256)
    return model, draw


def segmenter(name: str) -> Built:
    import segmentation_models_pytorch as smp

    model = getattr(smp, name)("resnet18", encoder_weights=None, classes=3)
    return made_responsive(model, images(3, 224, 224))


class CRNN(nn.Module):
    def __init__(self, recurrent: type[nn.LSTM | nn.GRU]) -> None:
        super().__init__()
        self.features = nn.Sequential(
            *(nn.Conv2d(1, 32, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2)),
            *(nn.Conv2d(32, 64, 3, padding=1), nn.BatchNorm2d(64), nn.ReLU()),
            *(nn.MaxPool2d(2, (2, 1), (0, 1)), nn.Conv2d(64, 64, (8, 1))),
        )
        self.rnn = recurrent(64, 48, num_layers=2, bidirectional=True)
        self.classifier = nn.Linear(96, 37)

    def forward(self, x: Tensor) -> Tensor:
        columns = self.features(x).squeeze(2).permute(2, 0, 1)
        return self.classifier(self.rnn(columns)[0]).log_softmax(-1)


def crnn(kind: str) -> Built:
    return made_responsive(CRNN(getattr(nn, kind)), images(1, 32, 100))


def edge_model(name: str) -> Built:
    shapes = {"RetinaFace": (3, 240, 320), "MobileFaceNet": (3, 112, 112)}
    return made_responsive(getattr(edge, name)(), images(*shapes.get(name, (40, 101))))


def pretrained_vit(name: str) -> Built:
    from transformers import AutoModelForImageClassification

    return AutoModelForImageClassification.from_pretrained(name), images(3, 224, 224)


def pretrained_text_encoder(name: str) -> Built:
    from transformers import AutoModel

    def padded_ids(batch: int) -> tuple[Tensor, ...]:
        mask = (torch.arange(32) < torch.randint(4, 30, (batch + 1, 1))).long()
        return torch.randint(1000, 30000, mask.shape) * mask, mask

    return AutoModel.from_pretrained(name), padded_ids


def named(build: Callable[[str], Built], *names: str) -> dict[str, Callable[[], Built]]:
    return {name: functools.partial(build, name) for name in names}


_YOLOS = [f"{base}{task}" for base in ("yolov8n", "yolo11n") for task in ("", "-seg", "-pose")]

GROUPS = {
    "torchvision": {
        **named(torchvision_model, *CLASSIC, *MODERN, *OTHER_FAMILIES),
        **named(detector, "ssdlite320_mobilenet_v3_large", "retinanet_resnet50_fpn"),
    },
    "ultralytics": named(yolo, "yolov5n", *_YOLOS),
    "leaky": named(leaky_yolo, "yolov5n", "yolov8n"),
    "smp": named(segmenter, "Unet", "FPN", "PSPNet", "DeepLabV3Plus"),
    "crnn": named(crnn, "LSTM", "GRU"),
    "edge": named(edge_model, "RetinaFace", "MobileFaceNet", "KeywordSpotter"),
    "pretrained": {
        **named(pretrained_vit, "google/vit-base-patch16-224"),
        **named(pretrained_text_encoder, "sentence-transformers/all-MiniLM-L6-v2"),
    },
    # The member with the fewest parameters, or close to it, of each architecture module.
    "timm": named(timm_model, *Path(__file__).with_name("timm_members.txt").read_text().split()),
}
